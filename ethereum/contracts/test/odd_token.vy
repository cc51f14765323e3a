# pragma version 0.4.3
# pragma evm-version prague
"""
@title A token that misbehaves to order, for the tests
"""

import token

initializes: token
exports: (token.mint, token.approve, token.balanceOf, token.allowance)

# Besides 0, which behaves.
RETURNS_FALSE: constant(uint256) = 1
RETURNS_NOTHING: constant(uint256) = 2
KEEPS_A_TENTH: constant(uint256) = 3
CALLS_BACK: constant(uint256) = 4

quirk: uint256
callback: Bytes[1024]
callbacks_made: public(uint256)
callbacks_passed: public(uint256)


@external
def misbehave(quirk: uint256, callback: Bytes[1024]):
    self.quirk = quirk
    self.callback = callback


@external
@raw_return
def transfer(to: address, amount: uint256) -> Bytes[32]:
    return self._move(msg.sender, to, amount)


@external
@raw_return
def transferFrom(holder: address, to: address, amount: uint256) -> Bytes[32]:
    return self._move(holder, to, amount)


@internal
def _move(holder: address, to: address, amount: uint256) -> Bytes[32]:
    quirk: uint256 = self.quirk
    if quirk == RETURNS_FALSE:
        return abi_encode(False)
    kept: uint256 = amount // 10 if quirk == KEEPS_A_TENTH else 0
    token._move(holder, self, kept)
    token._move(holder, to, amount - kept)
    if quirk == CALLS_BACK:
        self.quirk = 0
        self.callbacks_made += 1
        if raw_call(msg.sender, self.callback, revert_on_failure=False):
            self.callbacks_passed += 1
    if quirk == RETURNS_NOTHING:
        return b""
    return abi_encode(True)
