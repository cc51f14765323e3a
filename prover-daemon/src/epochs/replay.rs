//! A batch on its way to a worker, under either protocol: the daemon runs it again to work out its
//! statement, and sends the worker the batch's own data and no secret.

use serde::{Deserialize, Serialize};
use sumac_circuits::{
    execute::{Execution, Position, Step, replay},
    request::RequestCircuit,
    slot::Transition,
};
use sumac_protocol::{
    F,
    encoding::{Element, elements, scalars},
    keys::CircuitKey,
    receipt_tree::{self, ReceiptTree},
    service::{Blinder, EpochNumber, Identity, Mode, Place},
    trace::BatchStatement,
};

/// What a worker is sent of a batch: all that the key does not determine.
#[derive(Serialize, Deserialize)]
pub(super) struct SentBatch {
    admin: Element,
    charter: Element,
    epoch: EpochNumber,
    first: u64,
    steps: Vec<Step>,
    /// One for each step.
    salts: Vec<Element>,
}

impl SentBatch {
    /// The batch's circuit under `key`. Protocol 1 passes the blinding at [`Place::delta`].
    pub fn into_circuit<'a>(
        self,
        app: &'a dyn Transition,
        key: &CircuitKey,
        mode: Mode,
        blinding: Option<Element>,
    ) -> RequestCircuit<'a> {
        let Self { admin, charter, epoch, first, steps, salts } = self;
        let (size, capacity) = (key.size, key.capacity as usize);
        let identity = Identity::new(admin.0, charter.0);
        let salts = (first..=u64::MAX).zip(scalars(&salts)).collect();
        let blindings = blinding.map(|blinding| (Place::delta(epoch, first), blinding.0));
        let blinder = Blinder::given(salts, blindings.into_iter().collect()).in_mode(mode);
        RequestCircuit { app, size, capacity, identity, blinder, epoch, first, steps }
    }
}

/// What follows from a batch's steps, whatever the memory check.
pub(super) struct Replayed {
    /// The batch's statement, whose `delta` is 0.
    pub statement: BatchStatement,
    pub tree: ReceiptTree,
    /// The app's own public inputs.
    pub app_inputs: Vec<F>,
    pub sent: SentBatch,
}

/// Runs a batch natively. `account` gets each step's execution, and its operation if it was forced.
pub(super) fn replay_batch(
    batch: RequestCircuit<'_>,
    mut account: impl FnMut(&Execution, Option<&[F]>),
) -> Result<Replayed, String> {
    let RequestCircuit { app, size, capacity, identity, blinder, epoch, first, steps } = batch;
    let (mut leaves, mut salts, mut emitted, mut carry) = (vec![], vec![], vec![], vec![]);
    for (seq, step) in (first..).zip(&steps) {
        let execution = replay(app, Position { seq, service: identity, carry: &carry }, step);
        if let Some(flaw) = &execution.flaw {
            return Err(flaw.to_string());
        }
        account(&execution, step.call.forced_operation(app.shape()));
        let id = step.call.message.id(identity.id);
        let salt = blinder.salt(seq, id);
        leaves.push(receipt_tree::leaf(seq, id, &execution.response, salt));
        salts.push(Element(salt));
        emitted.push(execution.emitted);
        carry = execution.carry;
    }
    let tree = ReceiptTree::new(&leaves, capacity);
    let statement = BatchStatement {
        size,
        first,
        count: steps.len() as u32,
        receipts: Element(tree.root()),
        delta: Element::default(),
        data: elements(&app.data(&emitted)),
    };
    let app_inputs = app.inputs(statement.publication())?;
    let (admin, charter) = (Element(identity.admin), Element(identity.rest));
    let sent = SentBatch { admin, charter, epoch, first, steps, salts };
    Ok(Replayed { statement, tree, app_inputs, sent })
}
