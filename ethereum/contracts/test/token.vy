# pragma version 0.4.3
# pragma evm-version prague
"""
@title A plain ERC-20 token, for the demo, the tests and the benchmark
@notice Anyone can mint it.
"""

from ethereum.ercs import IERC20

implements: IERC20

totalSupply: public(uint256)
balanceOf: public(HashMap[address, uint256])
allowance: public(HashMap[address, HashMap[address, uint256]])


@external
def mint(to: address, amount: uint256):
    self.totalSupply += amount
    self.balanceOf[to] += amount
    log IERC20.Transfer(sender=empty(address), receiver=to, value=amount)


@external
def approve(spender: address, amount: uint256) -> bool:
    self.allowance[msg.sender][spender] = amount
    log IERC20.Approval(owner=msg.sender, spender=spender, value=amount)
    return True


@external
def transfer(to: address, amount: uint256) -> bool:
    self._move(msg.sender, to, amount)
    return True


@external
def transferFrom(holder: address, to: address, amount: uint256) -> bool:
    self.allowance[holder][msg.sender] -= amount
    self._move(holder, to, amount)
    return True


@internal
def _move(holder: address, to: address, amount: uint256):
    self.balanceOf[holder] -= amount
    self.balanceOf[to] += amount
    log IERC20.Transfer(sender=holder, receiver=to, value=amount)
