# pragma version 0.4.3
"""
@title The tree over a batch's payouts
@notice A node is the hash of its two children, the smaller first, and an odd one moves up a level
        as it is. A node hashes 64 bytes and a leaf 96, so neither passes as the other.
"""

# The longest path, in a tree of up to 1,024 leaves.
DEPTH: constant(uint256) = 10


@internal
@pure
def leaf(number: uint256, to: address, amount: uint256) -> bytes32:
    return keccak256(abi_encode(number, to, amount))


@internal
@pure
def parent(a: bytes32, b: bytes32) -> bytes32:
    if convert(a, uint256) < convert(b, uint256):
        return keccak256(abi_encode(a, b))
    return keccak256(abi_encode(b, a))


@internal
@pure
def push(peaks: bytes32[DEPTH + 1], leaf: bytes32) -> bytes32[DEPTH + 1]:
    """
    @dev A tree that is being built is the roots of its full subtrees, by height. Zero is none.
    """
    node: bytes32 = leaf
    for height: uint256 in range(DEPTH + 1):
        if peaks[height] == empty(bytes32):
            peaks[height] = node
            break
        node = self.parent(peaks[height], node)
        peaks[height] = empty(bytes32)
    return peaks


@internal
@pure
def root(peaks: bytes32[DEPTH + 1]) -> bytes32:
    node: bytes32 = empty(bytes32)
    for peak: bytes32 in peaks:
        if peak != empty(bytes32):
            node = peak if node == empty(bytes32) else self.parent(peak, node)
    return node


@internal
@pure
def climb(leaf: bytes32, path: DynArray[bytes32, DEPTH]) -> bytes32:
    node: bytes32 = leaf
    for sibling: bytes32 in path:
        node = self.parent(node, sibling)
    return node
