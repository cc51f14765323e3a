//! A request in one line, in which users' text stays text.

use serde_json::{Map, Value};
use sumac_framework::app::{Reported, decimal};
use sumac_verdict::tame;

/// What an operation does: its own members, with those of its leg or its note brought to the top.
pub(super) fn action(operation: &Value) -> Option<Map<String, Value>> {
    let mut members = operation.as_object()?.clone();
    let own_leg = || operation["legs"].get(usize::try_from(operation["index"].as_u64()?).ok()?);
    if let Some(Value::Object(leg)) = own_leg().filter(|_| operation["type"] == "leg") {
        members.retain(|name, _| name == "group");
        members.extend(leg.clone());
    }
    if let Value::Object(note) = &operation["note"] {
        members.remove("note");
        let shown =
            note.iter().filter(|(name, _)| ["to", "asset", "amount"].contains(&name.as_str()));
        members.extend(shown.map(|(name, value)| (name.clone(), value.clone())));
    }
    Some(members)
}

/// What `operation` asks for, with the memo and the reference of its `request`.
pub(super) fn describe(operation: &Value, request: &Reported, decimals: Option<u8>) -> String {
    let mut members = action(operation).unwrap_or_default();
    let mut text = match members.remove("type") {
        Some(kind) => word(&kind),
        None => {
            members.clear();
            tame(&operation.to_string())
        }
    };
    let units = members.get("amount").and_then(|amount| amount.as_str()?.parse::<u128>().ok());
    if let Some(units) = units {
        members.remove("amount");
        text += &match (members.remove("asset").as_ref().map(word), decimals) {
            (Some(asset), Some(decimals)) => format!(" {} {asset}", decimal(units, decimals)),
            (Some(asset), None) => format!(" {units} of the smallest unit of {asset}"),
            (None, _) => format!(" {units} of the smallest unit"),
        };
    }
    for party in ["from", "to"] {
        text.extend(members.remove(party).map(|name| format!(" {party} {}", word(&name))));
    }
    for (name, value) in members.iter().filter(|(_, value)| !value.is_null()) {
        text += &format!(", {} {}", word(&name.as_str().into()), word(value));
    }
    let reference = request.reference.as_ref().map(|name| ("reference", name.as_str()));
    let memo = Some(("memo", request.memo.as_str())).filter(|(_, memo)| !memo.is_empty());
    for (name, value) in memo.into_iter().chain(reference) {
        text += &format!(", {name} {}", tame(&Value::from(value).to_string()));
    }
    text
}

/// One plain word as it is, and anything else as JSON, so that it cannot pass for the words around it.
fn word(value: &Value) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    match value.as_str() {
        Some(text) if !text.is_empty() && text.chars().all(is_plain) => text.to_owned(),
        _ => tame(&value.to_string()),
    }
}
