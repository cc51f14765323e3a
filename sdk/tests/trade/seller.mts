// 花子 sells gold to Zoé in a swap, and charges its delivery to her hold.
//
// Usage: seller URL SERVICE TOKEN_FILE EURO_KEY_FILE GOLD_KEY_FILE. The buyer is on standard input and output.

import { type Group, Ledger } from "sumac-sdk";
import { loadKey, loadToken } from "sumac-sdk/node";

declare const process: {
  argv: [string, string, string, string, string, string, string];
  stdin: { once(event: "data", listener: (line: Uint8Array) => void): void; destroy(): void };
};

const [PRICE, GRAMS, DELIVERY] = [2n ** 64n + 7n, 2n ** 65n, 1250n];

const [, , url, service, tokenFile, euroKeyFile, goldKeyFile] = process.argv;
const ledger = await Ledger.connect({ url, service, token: await loadToken(tokenFile) });
const [euroKey, goldKey] = [await loadKey(euroKeyFile), await loadKey(goldKeyFile)];

async function hear<Message>(): Promise<Message> {
  const line = await new Promise<Uint8Array>((resolve) => process.stdin.once("data", resolve));
  return JSON.parse(new TextDecoder().decode(line)) as Message;
}

// She signs for the terms as she knows them. A payment on any others would not make a group with her leg.
const { order, payment } = await hear<{ order: string; payment: string }>();
const swap: Group = {
  name: order,
  legs: [
    { type: "transfer", asset: "€", from: "zoé", to: "花子", amount: PRICE },
    { type: "transfer", asset: "金", from: "花子", to: "zoé", amount: GRAMS },
  ],
};
await ledger.send([payment, await ledger.prepareLeg(goldKey, swap, 1)]);
console.log('"done"');

const { hold } = await hear<{ hold: number }>();
const charge = { asset: "€", hold, from: "zoé", to: "花子", amount: DELIVERY };
await ledger.waitFinal(await ledger.capture(euroKey, charge, { reference: order }));
console.log('"done"');
process.stdin.destroy();
