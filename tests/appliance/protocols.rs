//! The protocol that a test runs on, and the development keys that follow from it.
//!
//! A test runs on protocol 1, or on the one that `SUMAC_TEST_PROTOCOL` names, unless it calls
//! [`use_protocol`] first.

use std::{
    cell::Cell,
    env,
    ops::Deref,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use sumac_apps::built_in;
use sumac_framework::app::AnyApp;
use sumac_keys::{Secrets, Sizes};
use sumac_protocol::keys::KeySet;
pub use sumac_protocol::keys::Protocol;

/// The folder in which the tests keep development keys between runs.
pub const CACHE: &str = env!("CARGO_TARGET_TMPDIR");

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
pub fn make_keys(app: &str, request: &[u8]) -> (PathBuf, KeySet) {
    generate(protocol(), app, request)
}

fn generate(protocol: Protocol, app: &str, request: &[u8]) -> (PathBuf, KeySet) {
    let app = built_in().find(app).unwrap();
    let folder = Path::new(CACHE).join(format!("{}-{request:?}-{protocol}", app.name()));
    let sizes = Sizes { request: request.to_vec(), ..Sizes::smallest(app).under(protocol) };
    let secrets = Secrets::Development(Path::new(CACHE).join("sumac/keys"));
    let keys = sumac_keys::generate(app, &sizes, &secrets, &folder, &|_, _, _, _| ());
    (folder, keys.unwrap())
}

/// Development keys that are made once for each protocol. They dereference to the folder and the
/// set of this test's protocol.
pub struct Keys {
    app: &'static str,
    request: &'static [u8],
    made: [OnceLock<(PathBuf, KeySet)>; 2],
}

impl Keys {
    pub const fn new(app: &'static str, request: &'static [u8]) -> Self {
        Self { app, request, made: [OnceLock::new(), OnceLock::new()] }
    }

    /// The keys of `protocol`, which are made now unless they have been.
    pub fn of(&self, protocol: Protocol) -> &(PathBuf, KeySet) {
        self.made[protocol as usize - 1].get_or_init(|| generate(protocol, self.app, self.request))
    }
}

impl Deref for Keys {
    type Target = (PathBuf, KeySet);

    fn deref(&self) -> &Self::Target {
        self.of(protocol())
    }
}
