//! Every error that the API returns, as RFC 9457 problem details.

use serde::{Deserialize, Serialize};
use sumac_framework::app::Invalid;
use utoipa::ToSchema;

/// What went wrong. A code never changes its meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Code {
    /// The body, the path or the query is not what the route takes.
    Malformed,
    /// The bearer token is missing or wrong.
    Unauthorized,
    /// The route needs the admin token.
    Forbidden,
    /// The signature is wrong, its key does not own the home record, or there is no such record.
    BadSignature,
    /// The app is confidential, and the read is not signed, or not for the present time.
    UnsignedRead,
    /// There is no such route, receipt or record.
    NotFound,
    /// The route takes another method.
    MethodNotAllowed,
    /// The body did not arrive in time.
    Timeout,
    /// Another request has used the nonce.
    NonceUsed,
    /// The nonce has fallen out of its home's window.
    NonceTooOld,
    /// Another operation has used the reference.
    ReferenceConflict,
    /// The service is past the request's `valid_until`.
    Expired,
    /// The snapshot that `as_of` names is no longer kept.
    SnapshotExpired,
    /// The request has run and is only in the service's archive, which cannot show it.
    Pruned,
    /// The body has too many bytes or items.
    TooLarge,
    /// The app's rules do not allow the request to run at all.
    Unprovable,
    /// The requests are not all the legs of one group, in order; or a leg came without its group.
    BadGroup,
    /// The group has more legs than the service's largest circuit has slots.
    GroupTooLong,
    /// An earlier request of the bulk call got an error, and the call asked to stop there.
    Skipped,
    /// Proofs have fallen too far behind.
    Backlog,
    /// Too many calls are in progress.
    Busy,
    /// The service has stopped taking requests, and its operator has to act.
    Halted,
    /// The store cannot be read or written just now.
    Storage,
    /// The daemon is starting or stopping.
    Unavailable,
    /// This is a replica, which runs no request.
    ReadOnly,
    /// This is a replica, and the answer is not in the service's records.
    NotReplicated,
    /// A code from a later version.
    #[serde(other)]
    Unknown,
}

impl Code {
    /// The HTTP status, whether the same call may succeed later, and the title.
    fn describe(self) -> (u16, bool, &'static str) {
        match self {
            Self::Malformed => (400, false, "Malformed request"),
            Self::Unauthorized => (401, false, "Missing or wrong token"),
            Self::Forbidden => (403, false, "Admin token needed"),
            Self::BadSignature => (403, false, "Bad signature or unknown sender"),
            Self::UnsignedRead => (403, false, "Read not signed"),
            Self::NotFound => (404, false, "Not found"),
            Self::MethodNotAllowed => (405, false, "Method not allowed"),
            Self::Timeout => (408, true, "Request timed out"),
            Self::NonceUsed => (409, false, "Nonce already used"),
            Self::NonceTooOld => (409, false, "Nonce too old"),
            Self::ReferenceConflict => (409, false, "Reference already used"),
            Self::Expired => (410, false, "Request expired"),
            Self::SnapshotExpired => (410, false, "Snapshot expired"),
            Self::Pruned => (410, false, "Request pruned"),
            Self::TooLarge => (413, false, "Request too large"),
            Self::Unprovable => (422, false, "Request cannot be proved"),
            Self::BadGroup => (422, false, "Not a whole group"),
            Self::GroupTooLong => (422, false, "Group too long"),
            Self::Skipped => (424, false, "Not tried"),
            Self::Backlog => (429, true, "Proofs are behind"),
            Self::Busy => (429, true, "Too many calls"),
            Self::Halted => (503, false, "Service halted"),
            Self::Storage => (503, true, "Storage unavailable"),
            Self::Unavailable => (503, true, "Daemon starting or stopping"),
            Self::ReadOnly => (405, false, "Replica takes no requests"),
            Self::NotReplicated => (404, false, "Not on a replica"),
            Self::Unknown => (500, false, "Internal error"),
        }
    }

    /// Whether a call that got this code may succeed if it is sent again later.
    pub fn is_retryable(self) -> bool {
        self.describe().1
    }

    /// Makes the problem that has this code and `detail` as its cause.
    pub fn because(self, detail: impl ToString) -> Problem {
        let (status, retryable, title) = self.describe();
        // A parser's message may quote its input, which can be long.
        let detail = detail.to_string().chars().take(500).collect();
        let code = serde_json::to_value(self).expect("a code is JSON");
        let kind = format!("urn:sumac:problem:{}", code.as_str().unwrap_or_default());
        Problem { kind, code: self, status, title: title.to_owned(), detail, retryable, leg: None }
    }
}

/// An error.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{title}: {}{detail}", leg.map(|leg| format!("leg {leg}: ")).unwrap_or_default())]
#[non_exhaustive]
pub struct Problem {
    /// The code, as a URI.
    #[serde(rename = "type")]
    pub kind: String,
    /// What went wrong, for programs.
    pub code: Code,
    /// The HTTP status.
    pub status: u16,
    /// What went wrong, for people.
    pub title: String,
    /// The cause in this case.
    pub detail: String,
    /// Whether the same bytes may succeed later.
    pub retryable: bool,
    /// The leg that is the cause, from 0, if one leg of a group is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub leg: Option<usize>,
}

impl From<Invalid> for Problem {
    fn from(error: Invalid) -> Self {
        Code::Malformed.because(error)
    }
}
