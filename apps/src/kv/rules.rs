//! The key-value store's transition function. See docs/protocol.md#the-key-value-store.

use sumac_circuits::{
    api::{Bit, Num, Uint},
    slot::{ADMIN_KEY, OWNER, Slot},
};

use super::{
    operation::{Code, Verb},
    outcome::Verdict::{AlreadyExists, VersionConflict},
    records::ID_BITS,
};

const VERB_BITS: usize = 3;

/// Runs one step. Returns the status, followed by what each access read.
pub(super) fn step<'c>(slot: &mut Slot<'c, '_>) -> Vec<Num<'c>> {
    let (cs, fields) = (slot.cs(), slot.operation());
    let op = fields[0].to_case::<3>("the store's operation is a known one");
    let (registers, new_owner) = (op.is([Code::RegisterClient]), fields[3]);
    slot.require_public_key(op.is([Code::RegisterClient, Code::RotateKey]), new_owner);

    // A 160-bit key has the item flag clear, so an item can never serve as a home.
    let home_key = slot.home_key().to_uint("a client's id has 160 bits", ID_BITS);
    registers.enforce_implies_zero("only the admin registers clients", home_key.num() - ADMIN_KEY);
    let mut home = slot.authenticate(home_key);

    let never = Bit::constant(cs, false);
    let (mut conflict, mut taken) = (never, never);
    let (mut locks, mut reads) = (Vec::new(), Vec::new());
    for (index, &[head, condition, data]) in fields[1..].as_chunks().0.iter().enumerate() {
        let head = head.to_bits("an access is a verb and an id", ID_BITS + VERB_BITS);
        let verb =
            head.slice(ID_BITS..ID_BITS + VERB_BITS).num().to_case::<5>("a verb is a known one");
        let (used, inserts) = (!verb.is([Verb::Unused]), verb.is([Verb::Insert]));
        let is_home = if index == 0 { registers } else { never };
        if index == 0 {
            is_home.enforce_implies("a home is only ever inserted", inserts);
        }

        let mut lock = slot.lock_if(used, Uint::from(!is_home).followed_by(head.slice(0..ID_BITS)));
        let [version, _] = lock.value[..] else { unreachable!("two fields") };
        conflict = conflict | !(condition * (condition - version - 1)).is_zero();
        taken = taken | (inserts & !version.is_zero());
        reads.extend(&lock.value);

        let (writes, keeps) = (verb.is([Verb::Put, Verb::Insert]), verb.is([Verb::Get]));
        let written = [is_home.select(data, slot.seq()), !is_home * data];
        for (field, written) in lock.value.iter_mut().zip(written) {
            *field = writes * written + keeps * *field;
        }
        locks.push(lock);
    }
    let done = !conflict & !taken;
    slot.end(done, locks);
    home.value[OWNER] = (done & op.is([Code::RotateKey])).select(new_owner, home.value[OWNER]);
    slot.unlock(home);

    let status = conflict.select(VersionConflict as u64, taken * AlreadyExists as u64);
    [vec![status], reads].concat()
}
