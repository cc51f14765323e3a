//! The guide to writing an app shows nothing that is not compiled and run.

use sumac::{circuits::app::Erased, testkit};
use sumac_auction::Auction;

const GUIDE: &str = include_str!("../../../../docs/apps.md");
const APP: &str = include_str!("../../src/lib.rs");
const MAIN: &str = include_str!("../../src/main.rs");

/// The guide's blocks of code in one language.
pub fn blocks(language: &str) -> Vec<&'static str> {
    let inside = GUIDE.split("```").skip(1).step_by(2);
    inside.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

#[test]
fn the_app_and_its_main_are_under_150_lines() {
    let lines = APP.lines().count() + MAIN.lines().count();
    assert!(lines < 150, "{lines} lines");
    assert!(!APP.contains("rustfmt::skip") && !APP.contains("\nmod "));
}

#[test]
fn the_guides_rust_is_the_examples_own() {
    let unindented = |text: &str| text.lines().map(str::trim).collect::<Vec<_>>().join("\n");
    let sources = [APP, MAIN, include_str!("rules.rs")].map(unindented);
    assert!(blocks("rust").len() >= 5);
    for block in blocks("rust") {
        let quoted = unindented(block);
        assert!(
            sources.iter().any(|source| source.contains(&quoted)),
            "not in the example:\n{block}"
        );
    }
}

#[test]
fn the_guides_constraint_counts_are_the_examples_own() {
    let costs = testkit::costs(Erased::<Auction>::APP) + "\n";
    assert!(blocks("text").contains(&&*costs), "they are now:\n{costs}");
}
