//! Gathering cosignatures by the C2SP witness protocol. A cosigner that is down holds nothing up.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use sumac_protocol::trace::cosigner::{Cosigner, add_checkpoint};
use sumac_storage::{StoreError, Table};
use ureq::Agent;

use crate::service::{
    Service,
    stored::{Tables, cosignatures_key},
};

/// How long a cosigner has to answer.
const TIMEOUT: Duration = Duration::from_secs(10);

/// The pauses before a cosigner that keeps failing is asked again. Each is twice the one before.
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_secs(1))
    .with_max_delay(Duration::from_secs(60))
    .without_max_times();

#[derive(Debug, thiserror::Error)]
enum CosignerError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Http(#[from] ureq::Error),
    #[error("it answers {0}")]
    Status(u16),
    #[error("it has cosigned a longer or another log: is this store an old copy?")]
    Disagrees,
    #[error("its answer holds no cosignature by its key")]
    Cosignature,
}

/// Has each cosigner, at its URL, cosign the latest checkpoint whenever there is a new one.
pub(super) fn run(service: &Service, cosigners: &[(Cosigner, String)]) {
    let agent = sumac_host::http::agent();
    let (mut seen, mut pauses) = (vec![0; cosigners.len()], PAUSES.build());
    loop {
        let (closed, mut failed) = (service.marks(|marks| marks.epochs_closed), false);
        for ((cosigner, url), seen) in cosigners.iter().zip(&mut seen) {
            if let Err(error) = gather(service, &agent, cosigner, url, seen) {
                tracing::warn!(witness = cosigner.name, %error, "no cosignature");
                failed = true;
            }
        }
        let pause = pauses.next().expect("the pauses have no end");
        if !service.wait(pause, |marks| marks.epochs_closed > closed) {
            return;
        }
        if !failed {
            pauses = PAUSES.build();
        }
    }
}

/// `seen` is the size that the cosigner is thought to have cosigned last. It says if that is wrong.
fn gather(
    service: &Service,
    agent: &Agent,
    cosigner: &Cosigner,
    url: &str,
    seen: &mut u64,
) -> Result<(), CosignerError> {
    let (size, note) = service.checkpoint()?;
    if cosigner.cosignature(&note).is_some() {
        return Ok(());
    }
    for _ in 0..2 {
        let proof = service.consistency(*seen, size)?.ok_or(CosignerError::Disagrees)?;
        let call = agent.post(format!("{}/add-checkpoint", url.trim_end_matches('/')));
        let call = call.config().timeout_global(Some(TIMEOUT)).build();
        let mut response = call.send(add_checkpoint(*seen, &proof, &note))?;
        let answer = response.body_mut().with_config().limit(1 << 16).read_to_string()?;
        match response.status().as_u16() {
            200 => {
                let line = cosigner.cosignature(&format!("{note}{answer}"));
                let line = line.ok_or(CosignerError::Cosignature)?;
                let key = cosignatures_key(size);
                let lines: String = service.store.load(Table::Notes, &key)?.unwrap_or_default();
                *seen = size;
                return Ok(service.store.save(Table::Notes, &key, &(lines + &line))?);
            }
            409 => *seen = answer.trim_end().parse().map_err(|_| CosignerError::Disagrees)?,
            422 => break,
            status => return Err(CosignerError::Status(status)),
        }
    }
    Err(CosignerError::Disagrees)
}
