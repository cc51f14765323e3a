//! Making keys, and the cache of development keys.

use std::{
    fs,
    marker::PhantomData,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    thread,
};

use sha2::{Digest, Sha256};
use sumac_apps::{
    built_in,
    ledger::{Ledger, Operation, Outcome},
};
use sumac_circuits::{
    api::Num,
    sizes::{Blank, Scheme},
    slot::Slot,
};
use sumac_framework::app::{
    AnyApp, App, Emitted, Encoded, Erased, Invalid, Shape, State, StateError,
};
use sumac_groth16::{R1cs, Trapdoor, setup};
use sumac_keys::{KeyError, Secrets, Sizes};
use sumac_protocol::{
    F,
    encoding::Bytes,
    keys::{KeySet, Protocol, Role},
    service::Mode,
};
use sumac_testkit::Synthesis;
use tempfile::TempDir;

const LEDGER: &dyn AnyApp = Erased::<Ledger>::APP;

/// A cache, and room for folders of keys.
struct Site {
    cache: TempDir,
    folders: TempDir,
    protocol: Protocol,
}

impl Site {
    fn new() -> Self {
        let [cache, folders] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        Self { cache, folders, protocol: Protocol::SetHash }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folders.path().join(name)
    }

    fn attempt(&self, app: &dyn AnyApp, request: u8, folder: &str) -> Result<KeySet, KeyError> {
        let sizes = Sizes { request: vec![request], audit: 12, combine: 10, ..Sizes::production() };
        let sizes = sizes.under(self.protocol);
        let secrets = Secrets::Development(self.cache.path().to_owned());
        sumac_keys::generate(app, &sizes, &secrets, &self.path(folder), &|_, _, _, _| ())
    }

    /// Makes a folder, and checks that it holds the keys of `app` as it is now, and nothing else.
    fn generate(&self, app: &dyn AnyApp, request: u8, folder: &str) -> KeySet {
        let set = self.attempt(app, request, folder).unwrap();
        for circuit in &set.circuits {
            let scheme = Scheme::new(self.protocol, set.mode, circuit.size);
            let blank = Blank::filling(app, scheme, circuit.role, circuit.size).unwrap();
            let key = sumac_keys::load(&self.path(folder), circuit).unwrap();
            assert_eq!(circuit.capacity as usize, blank.capacity);
            assert_eq!(*key.r1cs(), sumac_keys::compile(&blank).unwrap());
        }
        assert_eq!(files(&self.path(folder)).len(), set.circuits.len() + 1);
        set
    }

    fn inode(&self, name: &str) -> u64 {
        fs::metadata(self.path(name)).unwrap().ino()
    }
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.is_file()).collect()
}

/// Replaces a file with a changed copy.
fn alter(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::remove_file(path).unwrap();
    fs::write(path, bytes).unwrap();
}

/// What a [`Variant`] adds to the ledger's rules.
trait Rules: Send + Sync + 'static {
    const KEY_BITS: usize = Ledger::SHAPE.key_bits;

    fn step(_: &mut Slot<'_, '_>) {}
    fn finish(_: &[Emitted<'_>]) {}
}

/// An app that has the ledger's name and version.
struct Variant<R>(PhantomData<R>);

impl<R: Rules> App for Variant<R> {
    const NAME: &'static str = Ledger::NAME;
    const VERSION: u32 = Ledger::VERSION;
    const SHAPE: Shape = Shape { key_bits: R::KEY_BITS, ..Ledger::SHAPE };
    type Operation = Operation;
    type Outcome = Outcome;

    fn step<'c>(slot: &mut Slot<'c, '_>) -> Vec<Num<'c>> {
        R::step(slot);
        Ledger::step(slot)
    }

    fn finish<'c>(emitted: &[Emitted<'c>], _: &[Num<'c>]) {
        R::finish(emitted);
    }

    fn encode(operation: &Operation) -> Result<Encoded, Invalid> {
        Ledger::encode(operation)
    }

    fn outcome(op: &Operation, response: &[F], state: &dyn State) -> Result<Outcome, StateError> {
        Ledger::outcome(op, response, state)
    }
}

#[test]
fn key_files_are_byte_for_byte_the_pinned_ones() {
    let site = Site::new();
    site.generate(LEDGER, 14, "keys");
    let hash = |name| {
        let bytes = fs::read(site.path("keys").join(name)).unwrap();
        Bytes::<32>(Sha256::digest(bytes).into()).to_string()
    };
    assert_eq!(
        ["request-14.key", "audit-12.key", "combine-10.key"].map(hash),
        [
            "0f2406cfc3a598ac98bde3df4ccc1d444a8de1b5ea525167df49a0aea7a56879",
            "de1a1a50f4d8e31347afd5abb7fd642582a11513c0755cf7004a5e1abab6c4ab",
            "88bbe24ad59029e24e09a3946539e6697c32068d697a136e9a8ca6163a7415a3",
        ]
    );
}

#[test]
fn a_circuit_compiles_to_the_matrices_of_its_bellman_form() {
    for &app in built_in().apps() {
        for role in [Role::Request, Role::Audit, Role::Combine] {
            let blank = Blank { app, scheme: Scheme::SetHash(Mode::Published), role, capacity: 2 };
            assert_eq!(
                sumac_keys::compile(&blank).unwrap(),
                R1cs::compile(Synthesis(&blank)).unwrap()
            );
        }
    }
}

#[test]
fn a_cached_key_is_linked_and_its_circuit_is_not_run() {
    static STEPS: AtomicUsize = AtomicUsize::new(0);
    struct Counted;
    impl Rules for Counted {
        fn step(_: &mut Slot<'_, '_>) {
            STEPS.fetch_add(1, Relaxed);
        }
    }

    let (site, app) = (Site::new(), Erased::<Variant<Counted>>::APP);
    let cold = site.generate(app, 16, "cold");
    STEPS.store(0, Relaxed);
    assert_eq!(site.attempt(app, 16, "warm").unwrap(), cold);
    assert!(STEPS.load(Relaxed) < cold.circuits[0].capacity as usize);
    assert_eq!(site.inode("cold/request-16.key"), site.inode("warm/request-16.key"));
    assert!(fs::metadata(site.path("warm/request-16.key")).unwrap().permissions().readonly());

    // A folder that has the links already keeps them, and they outlive the cache.
    assert_eq!(site.generate(app, 16, "warm"), cold);
    fs::remove_dir_all(site.cache.path()).unwrap();
    sumac_keys::load(&site.path("warm"), &cold.circuits[0]).unwrap();
}

#[test]
fn an_app_that_changes_under_one_name_never_gets_the_old_key() {
    static IN_STEP: AtomicBool = AtomicBool::new(false);
    static IN_LARGE_BATCH: AtomicBool = AtomicBool::new(false);
    struct Changing;
    impl Rules for Changing {
        fn step(slot: &mut Slot<'_, '_>) {
            slot.operation()[2].to_uint("a limit", if IN_STEP.load(Relaxed) { 5 } else { 6 });
        }

        fn finish(emitted: &[Emitted<'_>]) {
            if let Some(fourth) = emitted.get(3).filter(|_| IN_LARGE_BATCH.load(Relaxed)) {
                fourth.active.enforce_implies("a full batch", emitted[0].active);
            }
        }
    }

    let (site, app) = (Site::new(), Erased::<Variant<Changing>>::APP);
    let mut sets = vec![site.generate(LEDGER, 15, "keys"), site.generate(app, 15, "keys")];
    for switch in [&IN_STEP, &IN_LARGE_BATCH] {
        switch.store(true, Relaxed);
        sets.push(site.generate(app, 15, "keys"));
    }
    assert!(sets.windows(2).all(|pair| pair[0].circuits[0] != pair[1].circuits[0]));
    assert_eq!(site.generate(LEDGER, 15, "keys"), sets[0]);
}

#[test]
fn damage_in_the_cache_is_repaired() {
    let site = Site::new();
    let sound = site.generate(LEDGER, 14, "first");
    let (cache, index) = (site.cache.path(), site.cache.path().join("index"));

    let cached = files(cache);
    alter(&cached[0], |bytes| bytes[5000] ^= 1);
    alter(&cached[1], |bytes| bytes.truncate(5000));
    fs::remove_file(&cached[2]).unwrap();
    assert_eq!(site.generate(LEDGER, 14, "second"), sound);

    // Each entry is damaged in its own way, and leads to a key that is whole.
    let entries = files(&index);
    let edit = |path, pointer, value: serde_json::Value| {
        alter(path, |bytes| {
            let mut entry: serde_json::Value = serde_json::from_slice(bytes).unwrap();
            *entry.pointer_mut(pointer).unwrap() = value;
            *bytes = entry.to_string().into();
        });
    };
    edit(&entries[0], "/circuit/capacity", u32::MAX.into());
    edit(&entries[1], "/circuit/key/ic", serde_json::json!([]));
    alter(&entries[2], |bytes| bytes.truncate(50));
    assert_eq!(site.generate(LEDGER, 14, "third"), sound);
    assert_eq!(site.inode("second/request-14.key"), site.inode("third/request-14.key"));

    // A whole key under the name of another is not taken for that one.
    fs::rename(&cached[0], &cached[1]).unwrap();
    assert_eq!(site.generate(LEDGER, 14, "fourth"), sound);
}

#[test]
fn keys_that_replace_linked_ones_leave_the_cache_as_it_was() {
    let site = Site::new();
    let set = site.generate(LEDGER, 14, "keys");
    let cached = || files(site.cache.path()).iter().map(|path| fs::read(path).unwrap()).collect();
    let before: Vec<_> = cached();
    let (sizes, folder) = (Sizes::of(&set), site.path("keys"));
    let real =
        sumac_keys::generate(LEDGER, &sizes, &Secrets::Random, &folder, &|_, _, _, _| ()).unwrap();
    assert!(!real.circuits.iter().any(|key| key.is_development()));
    sumac_keys::load(&folder, &real.circuits[0]).unwrap();
    assert!(cached() == before);
}

#[test]
fn a_cache_on_another_file_system_is_copied_from() {
    let site = Site { cache: tempfile::tempdir_in("/dev/shm").unwrap(), ..Site::new() };
    assert_eq!(site.generate(LEDGER, 14, "cold"), site.generate(LEDGER, 14, "warm"));
}

#[test]
fn several_makers_can_fill_one_cache_at_once() {
    let site = &Site::new();
    let sets = thread::scope(|scope| {
        let makers = ["a", "b", "c"].map(|to| scope.spawn(move || site.generate(LEDGER, 14, to)));
        makers.map(|maker| maker.join().unwrap())
    });
    assert!(sets.iter().all(|set| *set == sets[0]));
    assert_eq!(
        [site.cache.path(), &site.cache.path().join("index")].map(|f| files(f).len()),
        [3, 3]
    );
}

#[test]
fn a_size_that_is_too_small_is_refused_before_any_key_is_made() {
    let site = Site::new();
    let error = site.attempt(LEDGER, 12, "keys").unwrap_err();
    assert!(matches!(error, KeyError::Size { role: Role::Request, size: 12, .. }), "{error}");
    assert!(files(site.cache.path()).is_empty() && !site.path("keys").exists());
}

#[test]
fn one_cache_serves_both_protocols_and_never_mixes_their_keys() {
    let mut site = Site::new();
    let plain = site.generate(LEDGER, 14, "plain");
    site.protocol = Protocol::EpochSum;
    let cold = site.generate(LEDGER, 14, "cold");
    let roles: Vec<_> = cold.circuits.iter().map(|circuit| circuit.role).collect();
    assert_eq!((cold.protocol(), &roles[..]), (site.protocol, &site.protocol.roles()[..]));
    for circuit in &cold.circuits {
        assert!(circuit.is_development() && circuit.key.eta.is_some());
        circuit.key.prepare().unwrap();
    }
    assert_eq!(site.attempt(LEDGER, 14, "warm").unwrap(), cold);
    assert_eq!(site.inode("cold/node-12.key"), site.inode("warm/node-12.key"));

    site.protocol = Protocol::SetHash;
    assert_eq!(site.attempt(LEDGER, 14, "plain again").unwrap(), plain);
    assert_eq!(site.inode("plain/request-14.key"), site.inode("plain again/request-14.key"));
}

#[test]
fn an_app_that_changes_only_a_lookup_never_gets_the_old_key() {
    static NARROW: AtomicBool = AtomicBool::new(false);
    struct Changing;
    impl Rules for Changing {
        fn step(slot: &mut Slot<'_, '_>) {
            slot.operation()[2].to_uint("a limit", if NARROW.load(Relaxed) { 60 } else { 61 });
        }
    }

    let site = Site { protocol: Protocol::EpochSum, ..Site::new() };
    let app = Erased::<Variant<Changing>>::APP;
    site.attempt(app, 14, "wide").unwrap();
    NARROW.store(true, Relaxed);
    site.generate(app, 14, "narrow");
    // Only private variables differ, so the development verifying keys may be the same.
    assert_ne!(site.inode("wide/request-14.key"), site.inode("narrow/request-14.key"));
}

#[test]
fn keys_of_protocol_2_are_adopted_only_as_they_are_named_and_for_this_builds_circuits() {
    let (site, quiet) = (Site::new(), &|_, _, _, _| ());
    let sizes = Sizes { audit: 12, ..Sizes::smallest(LEDGER) }.under(Protocol::EpochSum);
    let (made, adopted) = (site.path("made"), site.path("adopted"));
    let set = sumac_keys::generate(LEDGER, &sizes, &Secrets::Random, &made, quiet).unwrap();
    assert!(!set.circuits.iter().any(|key| key.is_development()));
    assert_eq!(Sizes::of(&set), sizes);
    assert_eq!(sumac_keys::adopt(LEDGER, &made, &adopted, quiet).unwrap(), set);

    let refusal = |change: &dyn Fn(&mut KeySet)| {
        let mut named = set.clone();
        change(&mut named);
        alter(&made.join("keys.json"), |bytes| *bytes = serde_json::to_vec(&named).unwrap());
        sumac_keys::adopt(LEDGER, &made, &adopted, quiet).unwrap_err()
    };
    let other_eta = refusal(&|named| named.circuits[0].key.eta = set.circuits[1].key.eta);
    assert!(matches!(other_eta, KeyError::Mismatch(_)), "{other_eta}");
    let no_leaf = refusal(&|named| named.circuits.truncate(2));
    assert!(matches!(no_leaf, KeyError::Unnamed { role: Role::Leaf, size: 12 }), "{no_leaf}");
    let no_audit = refusal(&|named| named.circuits.truncate(1));
    assert!(matches!(no_audit, KeyError::Size { role: Role::Node, .. }), "{no_audit}");

    // The same constraints, with every variable late, would let a prover choose after the challenges.
    let node = Blank::filling(LEDGER, Scheme::EpochSum { size: 12 }, Role::Node, 12).unwrap();
    let all_late = setup(R1cs::compile(Synthesis(&node)).unwrap(), &Trapdoor::random(), &|_, _| ());
    let all_late = all_late.unwrap();
    all_late.write(&made.join("node-12.key")).unwrap();
    let other_circuit = refusal(&|named| {
        let (key, named) = (all_late.verifying_key(), &mut named.circuits[1].key);
        named.alpha = Bytes(key.alpha_g1.to_compressed());
        [named.beta, named.gamma, named.delta] =
            [key.beta_g2, key.gamma_g2, key.delta_g2].map(|point| Bytes(point.to_compressed()));
        named.ic = key.ic.iter().map(|point| Bytes(point.to_compressed())).collect();
        named.eta = None;
    });
    assert!(matches!(other_circuit, KeyError::OtherCircuit(_)), "{other_circuit}");
}

#[test]
fn a_large_audit_of_protocol_2_has_smaller_circuits_too() {
    let of_audit = |audit| Sizes { audit, ..Sizes::smallest(LEDGER) }.under(Protocol::EpochSum);
    assert_eq!(of_audit(17).audit_circuits(), [(Role::Node, 17), (Role::Leaf, 17)]);
    let circuits = of_audit(18).checked(LEDGER).unwrap();
    let expected = [(Role::Node, 14), (Role::Node, 18), (Role::Leaf, 14), (Role::Leaf, 18)];
    assert_eq!(circuits[1..], expected);
    assert_eq!(Sizes::of_circuits(Mode::Private, Protocol::EpochSum, &circuits), of_audit(18));
}

#[test]
fn protocol_2_refuses_a_published_service_and_any_size_out_of_range() {
    let sizes = Sizes::smallest(LEDGER).under(Protocol::EpochSum);
    let published = sizes.clone().in_mode(Mode::Published).checked(LEDGER);
    assert!(matches!(published, Err(KeyError::Published)));
    for audit in [0, 5, 25, u8::MAX] {
        let refused = Sizes { audit, ..sizes.clone() }.checked(LEDGER);
        assert!(matches!(refused, Err(KeyError::Size { role: Role::Node, .. })), "{audit}");
    }
}

#[test]
fn protocol_2_refuses_an_app_whose_keys_are_too_wide_for_the_tree() {
    struct Wide;
    impl Rules for Wide {
        const KEY_BITS: usize = 253;
    }

    let sizes = Sizes::smallest(LEDGER).under(Protocol::EpochSum);
    let refused = sizes.checked(Erased::<Variant<Wide>>::APP);
    assert!(matches!(refused, Err(KeyError::KeyBits { bits: 253, .. })));
}

#[test]
fn every_built_in_circuit_can_go_through_a_ceremony() {
    let schemes = [
        Scheme::SetHash(Mode::Private),
        Scheme::SetHash(Mode::Published),
        Scheme::EpochSum { size: 14 },
        Scheme::EpochSum { size: 16 },
    ];
    for (&app, scheme) in built_in().apps().iter().flat_map(|app| schemes.map(|s| (app, s))) {
        for role in scheme.protocol().roles() {
            let r1cs = sumac_keys::compile(&Blank { app, scheme, role, capacity: 2 }).unwrap();
            assert_eq!(r1cs.dependent_variable(), None, "{} {role}", app.name());
        }
    }
}
