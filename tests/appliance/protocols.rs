//! The protocol that a test runs on, and the development keys that follow from it.
//!
//! A test runs on protocol 1, or on the one that `SUMAC_TEST_PROTOCOL` names, unless it calls
//! [`use_protocol`] first.

use std::{
    cell::Cell,
    collections::BTreeMap,
    env,
    ops::Deref,
    path::{Path, PathBuf},
    sync::{Mutex, OnceLock},
};

use sumac_apps::built_in;
use sumac_framework::app::AnyApp;
use sumac_keys::{Secrets, Sizes};
use sumac_protocol::keys::KeySet;
pub use sumac_protocol::keys::Protocol;

/// A folder of development keys, and the set that it holds.
pub type KeyFolder = (PathBuf, KeySet);

thread_local! {
    static CHOSEN: Cell<Option<Protocol>> = const { Cell::new(None) };
}

/// The protocol of the services that this thread founds.
pub fn protocol() -> Protocol {
    let of_suite = || Some(env::var("SUMAC_TEST_PROTOCOL").ok()?.parse().unwrap());
    CHOSEN.get().or_else(of_suite).unwrap_or_default()
}

/// Runs the rest of this test on `protocol`. A thread that the test starts does not inherit it.
pub fn use_protocol(protocol: Protocol) {
    CHOSEN.set(Some(protocol));
}

/// The one of two values that belongs to this test's protocol.
pub fn by_protocol<T>(on_1: T, on_2: T) -> T {
    match protocol() {
        Protocol::SetHash => on_1,
        Protocol::EpochSum => on_2,
    }
}

/// Runs the named tests of this module a second time in every run, on protocol 2.
macro_rules! also_on_protocol_2 {
    ($($test:ident),+ $(,)?) => {
        mod on_protocol_2 {
            $(
                #[test]
                fn $test() {
                    $crate::protocols::use_protocol($crate::protocols::Protocol::EpochSum);
                    super::$test();
                }
            )+
        }
    };
}
pub(crate) use also_on_protocol_2;

/// The smallest sizes of `app`'s circuits under this test's protocol.
pub fn smallest(app: &dyn AnyApp) -> Sizes {
    Sizes::smallest(app).under(protocol())
}

/// A folder of development keys for this test's protocol, with these sizes of Ψ_req.
pub fn make_keys(app: &str, request: &[u8]) -> KeyFolder {
    with_request_sizes(protocol(), app, request).clone()
}

fn with_request_sizes(protocol: Protocol, app: &str, request: &[u8]) -> &'static KeyFolder {
    let app = built_in().find(app).unwrap();
    generate(app, &Sizes { request: request.to_vec(), ..Sizes::smallest(app).under(protocol) })
}

/// Returns `app`'s development keys of these sizes. A run writes each folder only once, because other
/// tests may be reading it.
pub fn generate(app: &dyn AnyApp, sizes: &Sizes) -> &'static KeyFolder {
    static MADE: Mutex<BTreeMap<PathBuf, &OnceLock<KeyFolder>>> = Mutex::new(BTreeMap::new());
    let Sizes { mode, protocol, request, audit, combine } = sizes;
    let name = format!("{}-{mode}-{protocol}-{request:?}-{audit}-{combine}", app.name());
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(env!("CARGO_CRATE_NAME")).join(name);
    let made =
        *MADE.lock().unwrap().entry(folder.clone()).or_insert_with(|| Box::leak(Box::default()));
    made.get_or_init(|| {
        let keys =
            sumac_keys::generate(app, sizes, &Secrets::development(), &folder, &|_, _, _, _| ());
        (folder, keys.unwrap())
    })
}

/// Development keys that are made once for each protocol. They dereference to the folder and the
/// set of this test's protocol.
pub struct Keys {
    app: &'static str,
    request: &'static [u8],
    made: [OnceLock<&'static KeyFolder>; 2],
}

impl Keys {
    pub const fn new(app: &'static str, request: &'static [u8]) -> Self {
        Self { app, request, made: [OnceLock::new(), OnceLock::new()] }
    }

    /// The keys of `protocol`, which are made now unless they have been.
    pub fn of(&self, protocol: Protocol) -> &KeyFolder {
        self.made[protocol as usize - 1]
            .get_or_init(|| with_request_sizes(protocol, self.app, self.request))
    }
}

impl Deref for Keys {
    type Target = KeyFolder;

    fn deref(&self) -> &Self::Target {
        self.of(protocol())
    }
}
