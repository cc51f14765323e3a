//! Finding a card and loading keys on it: tuning, memory, and circuits that make no sense.
//! Real proofs are tested in `sumac-groth16`.

use crate::common::{Identities, bases, naive_msm, scalars};
use crate::harness::{card, in_processes};
use sumac_gpu_kernels::{
    ARCHITECTURES, Buffer, Card, Error, G1, HostKey, Method, MsmKind, Prover, Query, Settings,
    Stage, StageTimes, Unavailable, devices,
};

fn forced(kind: MsmKind, table_bytes: Option<u64>) -> Settings {
    Settings { msm: Some(kind), table_bytes, ..Settings::default() }
}

fn table_bytes(prover: &Prover) -> u64 {
    prover.tuning().iter().map(|query| query.table_bytes).sum()
}

#[test]
fn a_build_says_whether_it_has_kernels() {
    assert_eq!(ARCHITECTURES.is_empty(), !cfg!(cuda));
    assert_eq!(devices() == Err(Unavailable::NotCompiled), ARCHITECTURES.is_empty());
    assert!(matches!(Card::open(1 << 20), Err(Error::Unavailable(_))));
}

#[test]
#[ignore = "it needs the CUDA emulator: see `make test-gpu`"]
fn on_the_emulator_a_driver_without_a_card_is_reported_as_such() {
    if in_processes(&["CUDA_ON_CPU_DEVICES=0"]).is_some() {
        assert_eq!(devices(), Err(Unavailable::NoDevice));
    }
}

#[test]
#[ignore = "it needs a GPU: see `make test-gpu`"]
fn calibration_keeps_the_faster_msm_and_only_a_table_that_is_used() {
    let card = card();
    let key = Identities::new(16);
    let prover = Prover::new(&card, &[key.host_key()], &Settings::default()).unwrap();
    assert_eq!(
        prover.tuning().iter().map(|query| query.query).collect::<Vec<_>>(),
        ["a", "b", "hl"]
    );
    for query in prover.tuning() {
        assert!(query.times.iter().map(|(method, _)| *method).eq(Method::CALIBRATED), "{query:?}");
        let fastest = query.times.iter().min_by_key(|(_, time)| *time).unwrap().0;
        assert!(query.method != Method::Sppark || fastest == Method::Sppark, "{query:?}");
        assert_eq!(query.method != Method::Sppark, query.table_bytes > 0, "{query:?}");
    }
    assert_eq!(prover.fallback(), None);
    key.check(prover.prove(0, &key.witness).unwrap());
}

#[test]
#[ignore = "it needs a GPU: see `make test-gpu`"]
fn an_msm_that_is_wrong_in_calibration_is_replaced_by_the_other_for_every_query() {
    let card = card();
    let key = Identities::new(4);
    let load = |corrupt_msms| {
        let settings = Settings { corrupt_msms, table_bytes: Some(2000), ..Settings::default() };
        Prover::new(&card, &[key.host_key()], &settings)
    };
    for wrong in [&[MsmKind::Sumac], &[MsmKind::Sppark]] {
        let prover = load(wrong).unwrap();
        let fallback = prover.fallback().unwrap();
        assert!(fallback.failures.iter().all(|failure| failure.method.kind() == wrong[0]));
        assert!(prover.tuning().iter().all(|query| query.method.kind() != wrong[0]));
        assert_eq!(table_bytes(&prover) == 0, wrong[0] == MsmKind::Sumac);
        key.check(prover.prove(0, &key.witness).unwrap());
    }
    assert!(matches!(load(&MsmKind::ALL), Err(Error::WrongSums)));
}

/// The twiddles take 10 launches. With a table the 11th builds it, and without one it sorts.
#[test]
#[ignore = "it needs the CUDA emulator: see `make test-gpu`"]
fn on_the_emulator_an_error_of_our_msm_in_calibration_leaves_the_methods_that_did_not_depend_on_it()
{
    let cases = ["SUMAC_CUDA_TABLE_MB=0", "SUMAC_CUDA_TABLE_MB=1"];
    let cases = cases.map(|case| format!("{case} CUDA_ON_CPU_FAIL_LAUNCH=11"));
    let Some(case) = in_processes(&cases) else { return };
    let (card, key) = (card(), Identities::new(4));
    let prover = Prover::new(&card, &[key.host_key()], &Settings::from_env().unwrap()).unwrap();
    let fallback = prover.fallback().unwrap();
    let left =
        if case.contains("MB=0") { &[Method::LEAN, Method::Sppark][..] } else { &[Method::Sppark] };
    assert_eq!(fallback.remaining, left);
    assert!(prover.tuning().iter().all(|query| left.contains(&query.method)));
    let said = fallback.to_string();
    assert!(
        said.contains("sppark, because sumac (direct sort, schoolbook adder) failed"),
        "{said}"
    );
    key.check(prover.prove(0, &key.witness).unwrap());
}

#[test]
#[ignore = "it needs the CUDA emulator: see `make test-gpu`"]
fn on_the_emulator_a_fault_in_calibration_names_the_msm_and_the_way_round_it() {
    if in_processes(&["CUDA_ON_CPU_FAIL_KERNEL=12"]).is_none() {
        return;
    }
    let key = Identities::new(4);
    let error = Prover::new(&card(), &[key.host_key()], &Settings::default()).err();
    let Some(Error::Lost { message, .. }) = error else { panic!("{error:?}") };
    assert!(
        message.contains("the MSM sumac") && message.contains("SUMAC_CUDA_MSM=sppark"),
        "{message}"
    );
}

#[test]
#[ignore = "it needs a GPU: see `make test-gpu`"]
fn a_proof_is_timed_in_every_stage() {
    let card = card();
    let key = Identities::new(4);
    let prover = Prover::new(&card, &[key.host_key()], &forced(MsmKind::Sumac, Some(0))).unwrap();
    assert_eq!(prover.busy(), StageTimes::default());
    for _ in 0..2 {
        key.check(prover.prove(0, &key.witness).unwrap());
    }
    let busy = prover.busy();
    assert_eq!(busy.proofs(), 2);
    assert!(Stage::ALL.iter().all(|&stage| !busy.of(stage).is_zero()), "{busy:?}");
}

#[test]
#[ignore = "it needs a GPU: see `make test-gpu`"]
fn keys_share_a_table_budget_and_proofs_allocate_nothing() {
    const BUDGET: u64 = 100_000;
    let card = card();
    let keys = [Identities::new(8), Identities::new(32)];
    let settings = forced(MsmKind::Sumac, Some(BUDGET));
    let prover = Prover::new(&card, &keys.each_ref().map(Identities::host_key), &settings).unwrap();
    assert!((BUDGET / 2..=BUDGET).contains(&table_bytes(&prover)), "{:?}", prover.tuning());
    assert!(prover.tuning().iter().all(|query| query.plan.rows > 1 && query.times.is_empty()));

    let peak = card.peak_bytes();
    for (index, key) in keys.iter().enumerate() {
        key.check(prover.prove(index, &key.witness).unwrap());
    }
    assert_eq!(card.peak_bytes(), peak);
}

#[test]
#[ignore = "it needs a GPU: see `make test-gpu`"]
fn early_bases_get_a_table_and_a_commitment_allocates_nothing_and_counts_as_no_proof() {
    let (card, key) = (card(), Identities::new(4));
    let (early, values) = (bases::<G1>(3, 4), scalars(3, 5));
    let keys = [HostKey { early: &early, ..key.host_key() }];
    let prover = Prover::new(&card, &keys, &forced(MsmKind::Sumac, Some(20_000))).unwrap();
    let tuning = prover.tuning().iter().find(|query| query.query == "early").unwrap();
    assert!(tuning.plan.points == 3 && tuning.table_bytes > 0, "{tuning:?}");

    let peak = card.peak_bytes();
    assert_eq!(prover.commit(0, &values), Ok(naive_msm::<G1>(&early, &values)));
    assert!(prover.busy().proofs() == 0 && !prover.busy().of(Stage::Hl).is_zero());
    assert_eq!(card.peak_bytes(), peak);
    assert!(matches!(prover.commit(0, &values[1..]), Err(Error::Invalid(_))));
    key.check(prover.prove(0, &key.witness).unwrap());
}

#[test]
#[ignore = "it needs a GPU: see `make test-gpu`"]
fn circuits_and_witnesses_that_do_not_fit_are_refused() {
    let card = card();
    let (key, settings) = (Identities::new(2), forced(MsmKind::Sumac, Some(0)));
    let good = key.host_key();
    for circuit in [
        HostKey { domain: 3, ..good },
        HostKey { form_offsets: &[0, 3, 2], ..good },
        HostKey { terms: &[[0, 0], [2, 0]], ..good },
        HostKey { matrices: [&[0, 1], &[0, 2], &[0, 1]], ..good },
        HostKey { a: Query { variables: &[0], ..good.a }, ..good },
        HostKey { early: good.hl.bases, ..good },
    ] {
        assert!(matches!(Prover::new(&card, &[circuit], &settings), Err(Error::Invalid(_))));
    }
    let prover = Prover::new(&card, &[good], &settings).unwrap();
    assert!(matches!(prover.commit(0, &[]), Err(Error::Invalid(_))));
    assert!(matches!(prover.prove(1, &key.witness), Err(Error::Invalid(_))));
    assert!(matches!(prover.prove(0, &key.witness[1..]), Err(Error::Invalid(_))));
}

#[test]
#[ignore = "it needs the CUDA emulator: see `make test-gpu`"]
fn on_the_emulator_a_full_card_gets_no_tables_and_a_fuller_one_an_error_without_a_leak() {
    if in_processes(&["CUDA_ON_CPU_MEMORY_MB=128"]).is_none() {
        return;
    }
    let (card, key) = (card(), Identities::new(16));
    let load = || Prover::new(&card, &[key.host_key()], &forced(MsmKind::Sumac, None));
    let leave = |bytes| Buffer::<u8>::new(&card, (card.free_bytes().unwrap() - bytes) as usize);
    let empty = card.free_bytes().unwrap();

    let roomy = load().unwrap();
    let essential = empty - card.free_bytes().unwrap() - table_bytes(&roomy);
    assert!(table_bytes(&roomy) > 0);
    drop(roomy);

    let ballast = leave(essential + (64 << 10)).unwrap();
    let cramped = load().unwrap();
    assert_eq!(table_bytes(&cramped), 0);
    key.check(cramped.prove(0, &key.witness).unwrap());
    drop((cramped, ballast));

    let ballast = leave(essential - (64 << 10)).unwrap();
    assert!(matches!(load(), Err(Error::OutOfMemory(_))));
    drop(ballast);
    assert_eq!(card.free_bytes(), Ok(empty));
}

/// A key's load makes 27 allocations, and then one for each of its three tables.
#[test]
#[ignore = "it needs the CUDA emulator: see `make test-gpu`"]
fn on_the_emulator_a_failed_allocation_shrinks_a_table_or_fails_the_load_without_a_leak() {
    let cases = [1, 9, 16, 27, 28].map(|nth| format!("CUDA_ON_CPU_FAIL_ALLOC={nth}"));
    let Some(case) = in_processes(&cases) else { return };
    let (card, key) = (card(), Identities::new(16));
    let empty = card.free_bytes();
    match Prover::new(&card, &[key.host_key()], &forced(MsmKind::Sumac, None)) {
        Ok(prover) => {
            assert!(case.ends_with("=28"));
            let partial = prover.tuning().iter().filter(|query| query.plan.sets > 1);
            assert_eq!(partial.count(), 1, "{:?}", prover.tuning());
            key.check(prover.prove(0, &key.witness).unwrap());
        }
        Err(error) => assert!(matches!(error, Error::OutOfMemory(_)) && !case.ends_with("=28")),
    }
    assert_eq!(card.free_bytes(), empty);
}
