"""Zoé buys gold from 花子 in a swap, and puts a hold on her euros for its delivery.

Usage: buyer.py URL SERVICE TOKEN_FILE KEY_FILE PINS. The seller is on standard input and output.
"""

import json
import sys

import sumac

PRICE, GRAMS, DELIVERY_AT_MOST = 2**64 + 7, 2**65, 5000

url, service, token_file, key_file, pins = sys.argv[1:]
ledger = sumac.Ledger(url, sumac.load_token(token_file), service=service)
key = sumac.Key.load(key_file)


def ask(message: object) -> None:
    print(json.dumps(message), flush=True)
    assert json.loads(input()) == "done"


# She signs her own leg alone. It is worth nothing without the other.
legs = [sumac.Transfer("€", "zoé", "花子", PRICE), sumac.Transfer("金", "花子", "zoé", GRAMS)]
swap = sumac.Group("order n°17", legs)
payment = ledger.prepare_leg(key, swap, 0)
ask({"order": swap.name, "payment": payment})
paid = ledger.look_up(payment)
assert paid is not None

hold = ledger.submit(key, sumac.Hold("€", "zoé", "花子", DELIVERY_AT_MOST), reference="delivery")
ask({"hold": hold.seq})

receipts = [ledger.wait_final(receipt) for receipt in (paid, hold)]
ledger.verify(pins=pins, allow_dev_keys=True, receipts=receipts)
