//! The GPU bundle's runner, laid out around the tests' build of `sumac`.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;

pub struct Bundle(TempDir);

impl Bundle {
    /// One with no GPU tests.
    pub fn new() -> Self {
        let bundle = Self(tempfile::tempdir().unwrap());
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("bench/bundle");
        for folder in ["bin", "tests", "tmp"] {
            fs::create_dir(bundle.path(folder)).unwrap();
        }
        fs::copy(source.join("run"), bundle.path("run")).unwrap();
        symlink(source.join("runner"), bundle.path("runner")).unwrap();
        symlink(env!("CARGO_BIN_EXE_sumac"), bundle.path("bin/sumac")).unwrap();
        bundle
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// `run` with the words of `line`, in the bundle's folder. Unless `line` sets the time limits, only
    /// a step that hangs can reach them.
    pub fn command(&self, line: &str) -> Command {
        let mut run = Command::new("bash");
        run.arg(self.path("run")).args(["--seconds=3600", "--test-seconds=600"]);
        run.args(line.split(' ')).current_dir(self.0.path()).env("TMPDIR", self.path("tmp"));
        run
    }

    /// Runs `command`, checks its exit status and that it cleaned up, and returns `results/{file}`.
    #[track_caller]
    pub fn finish(&self, command: &mut Command, status: i32, file: &str) -> String {
        let output = command.output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert_eq!(output.status.code(), Some(status), "{text}");
        assert_eq!(fs::read_dir(self.path("tmp")).unwrap().count(), 0);
        fs::read_to_string(self.path("results").join(file)).unwrap()
    }
}

#[track_caller]
pub fn assert_says(report: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(report.contains(phrase), "no {phrase:?} in:\n{report}");
    }
}
