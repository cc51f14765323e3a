//! Loading the keys onto the devices, and leaving out the devices that do not work.

use std::{panic::resume_unwind, sync::Arc, thread};

use sumac_groth16::{BackendError, Device, Prover, ProvingKey};

/// A prover on each device that works, or the last error if none does.
pub(super) fn provers(
    devices: &[Device],
    keys: &[Arc<ProvingKey>],
) -> Result<Vec<Prover>, BackendError> {
    let opened = thread::scope(|scope| {
        let open = |device| scope.spawn(move || logged(device, Prover::new(device, keys)));
        let openings: Vec<_> = devices.iter().map(open).collect();
        openings
            .into_iter()
            .map(|opening| opening.join().unwrap_or_else(|panic| resume_unwind(panic)))
            .collect()
    });
    survivors(opened)
}

/// A kernel's fault on one card may have broken CUDA for the whole process. So after one, every
/// other device is reopened, and has to pass its known-answer test again.
fn survivors(mut opened: Vec<Result<Prover, BackendError>>) -> Result<Vec<Prover>, BackendError> {
    if opened.iter().any(|result| matches!(result, Err(BackendError::Lost(_)))) {
        let retest = |prover: Prover| logged(prover.device(), prover.recover()).map(|()| prover);
        opened = opened.into_iter().map(|result| result.and_then(retest)).collect();
    }
    let (mut provers, mut failure) = (Vec::new(), BackendError::Fault("none was given".to_owned()));
    for result in opened {
        match result {
            Ok(prover) => provers.push(prover),
            Err(error) => failure = error,
        }
    }
    if provers.is_empty() { Err(failure) } else { Ok(provers) }
}

fn logged<T>(device: &Device, result: Result<T, BackendError>) -> Result<T, BackendError> {
    result.inspect_err(|error| tracing::error!(%device, %error, "the device cannot be used"))
}

#[cfg(test)]
mod tests {
    use sumac_groth16::{R1cs, Trapdoor, setup, synthetic::DenseCircuit};

    use super::*;

    /// A prover that passed its first test, and will fail the next.
    fn broken_since_its_test() -> Prover {
        let circuit = DenseCircuit::new(2);
        let key = setup(R1cs::compile(circuit).unwrap(), &Trapdoor::random(), &|_, _| ()).unwrap();
        let faults = [BackendError::WrongResult, BackendError::KnownAnswer];
        let prover = Prover::new(&Device::cpu().with_faults(faults), &[Arc::new(key)]).unwrap();
        prover.prove(0, &circuit.witness()).unwrap_err();
        prover
    }

    #[test]
    fn a_sticky_fault_on_one_device_has_the_others_tested_again() {
        for (error, left) in [(BackendError::KnownAnswer, 2), (BackendError::Lost("".into()), 1)] {
            let sound = Prover::new(&Device::cpu(), &[]);
            let provers = survivors(vec![Err(error), Ok(broken_since_its_test()), sound]).unwrap();
            assert_eq!(provers.len(), left);
        }
    }
}
