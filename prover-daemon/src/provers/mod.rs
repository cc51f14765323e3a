//! Where proofs are made: on this host's devices, or on a farm of workers.

mod commitments;
pub mod farm;
pub(crate) mod job;
pub(crate) mod keyring;
pub(crate) mod local;
pub(crate) mod status;

use std::sync::Arc;

use self::{farm::Board, local::Devices, status::Fleet};

/// What makes a daemon's proofs.
pub(crate) enum Provers {
    Here(Devices),
    Farm(Arc<Board>),
}

impl Provers {
    pub fn fleet(&self) -> Fleet {
        match self {
            Self::Here(devices) => devices.fleet(),
            Self::Farm(board) => board.fleet(),
        }
    }

    /// A device's failure or a worker's wrong proof, if there has been one.
    pub fn fault(&self) -> Option<String> {
        match self {
            Self::Here(devices) => devices.fault(),
            Self::Farm(board) => board.fault(),
        }
    }
}
