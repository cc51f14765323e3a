# pragma version 0.4.3
# pragma evm-version prague
# pragma nonreentrancy on
"""
@title The bridge of one Sumac token service
@license MIT
@notice It holds an ERC-20 token, and pays it out only as the service's proofs say.

        Holders put deposits and exits in a queue, which batches have to take in order. A prover
        builds a draft of whole epochs, one proof a transaction, and then settles it. A draft is
        its sender's and counts for nothing until then, so nobody can block or spoil another's.

        Only the operator settles, unless it has been silent for the timeout or an entry has waited
        that long. Then anyone may. No draft settles that leaves such an entry waiting.
"""

from ethereum.ercs import IERC20

import groth16
import merkle

VERSION: public(constant(uint256)) = 1

P: constant(uint256) = groth16.P
MAX_SEQ: constant(uint256) = 2**48 - 1
MAX_AMOUNT: constant(uint256) = 2**128 - 1
MAX_SIZES: constant(uint256) = 3
MAX_SLOTS: constant(uint256) = 2**merkle.DEPTH
MAX_RECORDS: constant(uint256) = 1024
MAX_TERMS: constant(uint256) = groth16.MAX_INPUTS - 1

# A crossing: kind 1, address 20, amount 16, owner 32.
CROSSING_BYTES: constant(uint256) = 69
DEPOSIT: constant(uint256) = 1
REFUND: constant(uint256) = 2
EXIT: constant(uint256) = 3
WITHDRAWAL: constant(uint256) = 4

# A record is its address, its time, and its owner, nonces and amount: at most 20, 6, 32, 14 and 16
# bytes. A chunk's changes are the five widths that they need, and then the records.
COLUMNS: constant(uint256) = 5
MAX_CHANGES_BYTES: constant(uint256) = COLUMNS + 88 * MAX_RECORDS

MAX_GENESIS_BYTES: constant(uint256) = 20480

# An epoch's two sums.
BALANCE: constant(uint256) = 0
STATE: constant(uint256) = 1

# An entry of the queue is one word: the top of its hash, and below that the time it came.
TIME_BITS: constant(uint256) = 40


struct Circuit:
    capacity: uint256
    key: Bytes[groth16.MAX_KEY_BYTES]


struct Key:
    capacity: uint256
    code: address


# How far a history has come.
struct Position:
    epochs: uint256
    requests: uint256
    entries: uint256
    payouts: uint256
    # The commitment to the records.
    state: uint256


struct Draft:
    id: uint256
    # The settled epochs that it builds on.
    base: uint256
    # Its calls so far, and how many there were when its last epoch closed.
    steps: uint256
    closed: uint256
    # Its epochs and its state move only when an epoch closes.
    position: Position
    # The open epoch's first sequence number, and the key at which its audit stands.
    first: uint256
    key: uint256
    # For each sum, a hash chain over the terms that it is owed, and one over those it has taken.
    owed: bytes32[2]
    taken: bytes32[2]
    # The latest sum that was proved towards the state.
    sum: uint256


event Deployed:
    genesis: Bytes[MAX_GENESIS_BYTES]

event Queued:
    index: indexed(uint256)
    account: indexed(address)
    is_exit: bool
    amount: uint256
    owner: uint256

event Crossed:
    draft: indexed(uint256)
    first_payout: uint256
    crossings: Bytes[CROSSING_BYTES * MAX_SLOTS]

event Changed:
    draft: indexed(uint256)
    changes: Bytes[MAX_CHANGES_BYTES]

event Settled:
    draft: indexed(uint256)
    prover: indexed(address)
    position: Position

event Claimed:
    number: indexed(uint256)
    to: indexed(address)
    amount: uint256


TOKEN: public(immutable(IERC20))
OPERATOR: public(immutable(address))
TIMEOUT: public(immutable(uint256))
SERVICE: public(immutable(uint256))
DEPLOYED_IN: public(immutable(uint256))

# The commitments to no records, and to the key before all others.
ZERO: immutable(uint256)
BEFORE_FIRST_KEY: immutable(uint256)

# One key for each size of batch.
REQUEST: immutable(DynArray[Key, MAX_SIZES])
AUDIT: immutable(Key)
COMBINE: immutable(Key)

position: public(Position)
# When the operator last showed that it is there.
heard: public(uint256)

queued: public(uint256)
queue: HashMap[uint256, uint256]

drafts: public(HashMap[address, Draft])
begun: uint256
is_settled: HashMap[uint256, bool]

# The roots of each draft's payouts, and the payouts that have been made.
lists: HashMap[uint256, HashMap[bytes32, bool]]
is_claimed: public(HashMap[uint256, bool])


@deploy
def __init__(
    token: IERC20,
    operator: address,
    timeout: uint256,
    service: uint256,
    zero: uint256,
    before_first_key: uint256,
    request: DynArray[Circuit, MAX_SIZES],
    audit: Circuit,
    combine: Circuit,
    genesis: Bytes[MAX_GENESIS_BYTES],
):
    """
    @param genesis The first entry of the service's trace, which whoever takes over will need.
    """
    assert token.address.is_contract, "the token is not a contract"
    assert timeout < 2**TIME_BITS, "the timeout is too long"
    assert audit.capacity <= MAX_RECORDS and combine.capacity <= MAX_TERMS, "a circuit is too large"
    keys: DynArray[Key, MAX_SIZES] = []
    for circuit: Circuit in request:
        assert circuit.capacity <= MAX_SLOTS, "a circuit is too large"
        keys.append(Key(capacity=circuit.capacity, code=groth16.keep(circuit.key)))
    REQUEST = keys
    AUDIT = Key(capacity=audit.capacity, code=groth16.keep(audit.key))
    COMBINE = Key(capacity=combine.capacity, code=groth16.keep(combine.key))

    TOKEN = token
    OPERATOR = operator
    TIMEOUT = timeout
    SERVICE = service
    DEPLOYED_IN = block.number
    ZERO = zero
    BEFORE_FIRST_KEY = before_first_key
    self.position.state = zero
    self.heard = block.timestamp
    log Deployed(genesis=genesis)


# ---- Holders


@external
def deposit(amount: uint256, owner: uint256):
    """
    @notice Pays into the sender's account, which is credited with what arrives.
    @param owner The key that signs for the account from then on. Zero keeps the one it has.
    """
    assert owner < P, "the key is not in the field"
    arrived: uint256 = 0
    if amount > 0:
        before: uint256 = staticcall TOKEN.balanceOf(self)
        assert extcall TOKEN.transferFrom(
            msg.sender, self, amount, default_return_value=True
        ), "the token refused"
        arrived = staticcall TOKEN.balanceOf(self) - before
    assert arrived <= MAX_AMOUNT, "the amount is too large"
    self._enqueue(False, arrived, owner)


@external
def exit():
    """
    @notice Has the sender's whole balance paid out to the sender, whatever the operator wants.
    """
    self._enqueue(True, 0, 0)


@external
def claim(
    draft: uint256,
    number: uint256,
    to: address,
    amount: uint256,
    path: DynArray[bytes32, merkle.DEPTH],
):
    """
    @notice Makes a payout of a settled draft. Anyone may ask, for it goes only to `to`.
    """
    root: bytes32 = merkle.climb(merkle.leaf(number, to, amount), path)
    assert self.is_settled[draft] and self.lists[draft][root], "no such payout is settled"
    assert not self.is_claimed[number], "the payout is claimed already"
    self.is_claimed[number] = True
    log Claimed(number=number, to=to, amount=amount)
    assert extcall TOKEN.transfer(to, amount, default_return_value=True), "the token refused"


@external
@view
def waited(index: uint256) -> uint256:
    """
    @notice The seconds since the entry `index` was queued, or 0 if it has not been.
    """
    return self._waited(index)


@external
@view
def is_open() -> bool:
    """
    @notice Whether anyone may settle.
    """
    return self._is_open()


# ---- Provers. Each call of a draft names its step, so one that is sent twice fails.


@external
def begin():
    """
    @notice Starts the sender's draft from what is settled, in place of any that it had.
    """
    self.begun += 1
    draft: Draft = empty(Draft)
    draft.id = self.begun
    draft.position = self.position
    draft.base = draft.position.epochs
    self._open_epoch(draft)


@external
def batch(
    step: uint256,
    size: uint256,
    count: uint256,
    receipts: uint256,
    delta: uint256,
    proof: groth16.Proof,
    crossings: Bytes[CROSSING_BYTES * MAX_SLOTS],
):
    """
    @notice Adds the next `count` requests.
    @param size Which of the request circuits proved them, from 0.
    """
    draft: Draft = self._draft(step)
    first: uint256 = draft.position.requests + 1
    draft.position.requests += count
    assert 0 < count and count <= REQUEST[size].capacity, "the count does not fit"
    assert draft.position.requests <= MAX_SEQ, "the count does not fit"
    assert len(crossings) % CROSSING_BYTES == 0, "the crossings are malformed"

    z: uint256 = convert(keccak256(abi_encode(keccak256(crossings), receipts)), uint256) >> 8
    y: uint256 = 1
    first_payout: uint256 = draft.position.payouts
    payouts: bytes32[merkle.DEPTH + 1] = empty(bytes32[merkle.DEPTH + 1])
    for i: uint256 in range(len(crossings) // CROSSING_BYTES, bound=MAX_SLOTS):
        at: uint256 = i * CROSSING_BYTES
        head: uint256 = extract32(crossings, at, output_type=uint256) >> 88
        amount: uint256 = extract32(crossings, at + 5, output_type=uint256) & MAX_AMOUNT
        owner: uint256 = extract32(crossings, at + 37, output_type=uint256)
        assert owner < P, "the crossings are malformed"
        y = self._fold(self._fold(self._fold(y, z, head), z, amount), z, owner)

        # The circuit lists these four kinds and no other.
        kind: uint256 = head >> 160
        account: address = convert(head % 2**160, address)
        if kind != WITHDRAWAL:
            # An exit is queued without the amount, which only the circuit knows. Past the queue's
            # end there are zeros, which are no entry's hash.
            entry: uint256 = self._hash(kind == EXIT, account, 0 if kind == EXIT else amount, owner)
            due: uint256 = self.queue[draft.position.entries] >> TIME_BITS
            assert entry == due, "not the queue's next entry"
            draft.position.entries += 1
        if kind != DEPOSIT:
            payouts = merkle.push(payouts, merkle.leaf(draft.position.payouts, account, amount))
            draft.position.payouts += 1

    groth16.verify(REQUEST[size].code, [SERVICE, first, count, receipts, delta, z, y], proof)
    draft.owed[BALANCE] = self._link(draft.owed[BALANCE], delta)
    self.drafts[msg.sender] = draft
    if draft.position.payouts > first_payout:
        self.lists[draft.id][merkle.root(payouts)] = True
        log Crossed(draft=draft.id, first_payout=first_payout, crossings=crossings)


@external
def chunk(
    step: uint256,
    last_key: uint256,
    all: uint256,
    live: uint256,
    proof: groth16.Proof,
    changes: Bytes[MAX_CHANGES_BYTES],
):
    """
    @notice Adds the next chunk of the audit.
    @param changes Its records that the epoch has touched. They go in the log, where a reader
           finds them even if this call came from another contract.
    """
    draft: Draft = self._draft(step)
    digest: bytes32 = keccak256(changes)
    digest = keccak256(abi_encode(digest, draft.key, last_key, all, live, draft.first))
    z: uint256 = convert(digest, uint256) >> 8

    assert len(changes) >= COLUMNS, "the changes are malformed"
    head: uint256 = 0
    if len(changes) >= 32:
        head = extract32(changes, 0, output_type=uint256)
    else:
        head = convert(convert(convert(changes, Bytes[32]), bytes32), uint256)
    widths: uint256[COLUMNS] = empty(uint256[COLUMNS])
    row: uint256 = 0
    for column: uint256 in range(COLUMNS):
        widths[column] = (head >> 8 * (31 - column)) % 256
        assert widths[column] <= 32, "the changes are malformed"
        row += widths[column]
    assert 1 <= widths[1] and widths[1] <= 6, "the changes are malformed"
    assert (len(changes) - COLUMNS) % row == 0, "the changes are malformed"

    # This loop is most of a chunk's work. Its numbers are too small to need overflow checks.
    y: uint256 = 1
    end: uint256 = COLUMNS
    for _: uint256 in range((len(changes) - COLUMNS) // row, bound=MAX_RECORDS):
        for width: uint256 in widths:
            # A word is the last `width` of the 32 bytes that end where it does.
            end = unsafe_add(end, width)
            word: uint256 = (
                extract32(changes, unsafe_sub(end, 32), output_type=uint256)
                if end >= 32
                else head >> 8 * (32 - end)
            ) & ~(max_value(uint256) << unsafe_mul(8, width))
            assert word < P, "the changes are malformed"
            y = uint256_addmod(uint256_mulmod(y, z, P), word, P)

    groth16.verify(AUDIT.code, [draft.key, last_key, all, live, draft.first, z, y], proof)
    draft.key = last_key
    draft.owed[BALANCE] = self._link(draft.owed[BALANCE], all)
    draft.owed[STATE] = self._link(draft.owed[STATE], live)
    self.drafts[msg.sender] = draft
    if len(changes) > COLUMNS:
        log Changed(draft=draft.id, changes=changes)


@external
def combine(
    step: uint256,
    which: uint256,
    terms: DynArray[uint256, MAX_TERMS],
    sum: uint256,
    proof: groth16.Proof,
):
    """
    @notice Takes the oldest terms that are owed to one of the two sums, and owes it their `sum`.
    """
    draft: Draft = self._draft(step)
    inputs: DynArray[uint256, groth16.MAX_INPUTS] = []
    for term: uint256 in terms:
        draft.taken[which] = self._link(draft.taken[which], term)
        inputs.append(term)
    for _: uint256 in range(COMBINE.capacity - len(terms), bound=MAX_TERMS):
        inputs.append(ZERO)
    inputs.append(sum)
    groth16.verify(COMBINE.code, inputs, proof)
    draft.owed[which] = self._link(draft.owed[which], sum)
    if which == STATE:
        draft.sum = sum
    self.drafts[msg.sender] = draft


@external
def close(step: uint256):
    """
    @notice Ends the draft's epoch, and opens another.
    @dev If every term was taken once but the last, then the last is the sum of the leaves, whatever
         shape the tree had: each other sum was both owed and taken, and cancels.

         The new state has to be a sum, even of one chunk. Only that circuit forbids a blinding, and
         with one nobody else could open the state and go on from it.
    """
    draft: Draft = self._draft(step)
    assert draft.position.requests >= draft.first, "the epoch has no request"
    assert self._link(draft.taken[BALANCE], ZERO) == draft.owed[BALANCE], "it does not balance"
    assert self._link(draft.taken[STATE], draft.sum) == draft.owed[STATE], "the state is no sum"
    draft.position.epochs += 1
    draft.position.state = draft.sum
    draft.closed = draft.steps
    self._open_epoch(draft)


@external
def settle(step: uint256):
    """
    @notice Makes the draft's epochs the service's history, and their payouts claimable.
    """
    draft: Draft = self._draft(step)
    assert step > 0 and step == draft.closed, "the draft's epoch is not closed"
    assert msg.sender == OPERATOR or self._is_open(), "only the operator may settle yet"
    assert self._waited(draft.position.entries) <= TIMEOUT, "an overdue entry is left waiting"
    self.position = draft.position
    self.is_settled[draft.id] = True
    self._hear()
    log Settled(draft=draft.id, prover=msg.sender, position=draft.position)


@external
def stay():
    """
    @notice Shows that an operator with no epoch to settle is still there. It excuses no entry.
    """
    assert msg.sender == OPERATOR, "only the operator stays"
    self._hear()


@internal
def _enqueue(is_exit: bool, amount: uint256, owner: uint256):
    # The service keeps its own record under this address.
    assert msg.sender != empty(address)
    index: uint256 = self.queued
    entry: uint256 = self._hash(is_exit, msg.sender, amount, owner)
    self.queue[index] = entry << TIME_BITS | block.timestamp
    self.queued = index + 1
    log Queued(index=index, account=msg.sender, is_exit=is_exit, amount=amount, owner=owner)


@internal
@pure
def _hash(is_exit: bool, account: address, amount: uint256, owner: uint256) -> uint256:
    return convert(keccak256(abi_encode(is_exit, account, amount, owner)), uint256) >> TIME_BITS


@internal
@view
def _waited(index: uint256) -> uint256:
    return block.timestamp - self.queue[index] % 2**TIME_BITS if index < self.queued else 0


@internal
@view
def _is_open() -> bool:
    return block.timestamp - self.heard > TIMEOUT or self._waited(self.position.entries) > TIMEOUT


@internal
def _hear():
    if msg.sender == OPERATOR:
        self.heard = block.timestamp


@internal
@view
def _draft(step: uint256) -> Draft:
    """
    @dev The sender's draft, with this step counted.
    """
    draft: Draft = self.drafts[msg.sender]
    assert draft.id != 0 and draft.base == self.position.epochs, "the sender has no current draft"
    assert step == draft.steps, "not the draft's next step"
    draft.steps += 1
    return draft


@internal
def _open_epoch(draft: Draft):
    draft.first = draft.position.requests + 1
    draft.key = BEFORE_FIRST_KEY
    draft.owed = [self._link(empty(bytes32), draft.position.state), empty(bytes32)]
    draft.taken = empty(bytes32[2])
    draft.sum = 0
    self.drafts[msg.sender] = draft
    self._hear()


@internal
@pure
def _link(before: bytes32, term: uint256) -> bytes32:
    return keccak256(abi_encode(before, term))


@internal
@pure
def _fold(y: uint256, z: uint256, word: uint256) -> uint256:
    return uint256_addmod(uint256_mulmod(y, z, P), word, P)
