//! `sumac-audit` takes its pins from the file of settings, as `sumac` does.

use std::{fs, process::Command};

#[test]
fn pins_come_from_the_settings_and_a_variable_beats_them() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("sumac.toml");
    let verify = |pins: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sumac-audit"));
        command.args(["verify", "trace"]).env("SUMAC_CONFIG", &file).env("SUMAC_PINS", pins);
        let output = command.env("SUMAC_STATE_DIR", folder.path()).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert!(verify("").contains("sumac.toml: No such file"));
    fs::write(&file, "listen = '127.0.0.1:1'\npins = 'mine.json'\n").unwrap();
    assert!(verify("").contains(folder.path().join("mine.json").to_str().unwrap()));
    assert!(verify("other.json").contains("other.json"));
}
