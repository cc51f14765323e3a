//! The suite `keys` runs at its tiny size, and its figures agree. Nothing here asserts a speed.
//!
//! It reads the CPU time of the whole process, so no other test shares this file.

use clap::Parser;
use serde_json::Value;
use sumac_bench::{Options, Platform};
use sumac_groth16::Device;
use sumac_keys::Secrets;

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    options: Options,
}

#[test]
fn the_serial_part_holds_the_busiest_circuit_and_none_of_the_pool() {
    let options = Command::parse_from(["bench", "keys", "--tiny"]).options;
    let (devices, version) = (vec![Device::cpu()], "test".to_owned());
    let platform = Platform { devices, secrets: Secrets::Random, version };
    let report = sumac_bench::run(&options, &platform).unwrap();
    assert!(report.to_string().contains("request 2^14"), "{report}");

    let json = serde_json::to_value(report).unwrap();
    let figure = |pointer: &str| json.pointer(pointer).and_then(Value::as_f64).unwrap();
    let (serial, total) = (figure("/serial_share"), figure("/cold/cpu_seconds"));
    for circuit in 0..3 {
        let own = figure(&format!("/circuits/{circuit}/serial_seconds"));
        assert!(0.0 < own && own < serial * total, "{json:#}");
    }
    assert!(serial < figure("/outside_pool_share"), "{json:#}");
    assert!(figure("/outside_pool_share") < 1.0, "{json:#}");
    assert_eq!(figure("/warm_over_cold"), figure("/warm/seconds") / figure("/cold/seconds"));
    assert!(figure("/load/seconds") > 0.0);
}
