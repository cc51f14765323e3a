//! A chart of horizontal bars, as SVG.

use crate::report::number;

const WIDTH: usize = 860;
const MARGIN: usize = 20;
/// Where the bars start, and the length of the longest.
const LEFT: usize = 180;
const LONGEST: f64 = 590.0;
const TOP: usize = 104;
const BAR: usize = 15;
const GAP: usize = 14;

/// Each series' colour. They differ in lightness too.
const COLOURS: [&str; 3] = ["#9e1b32", "#e8939f", "#7d8590"];

/// A label, and the value of each series that has one.
type Group = (String, [Option<f64>; 3]);

/// Draws a group of bars for each of `groups`, under a legend that names the `series`.
pub fn svg(title: &str, subtitle: &str, series: [&str; 3], groups: &[Group]) -> String {
    let pitch = COLOURS.len() * BAR + GAP;
    let height = TOP + groups.len() * pitch + MARGIN - GAP;
    let mut parts = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12">"#
        ),
        format!("<title>{}</title>", escape(title)),
        rectangle(0, 0, WIDTH as f64, height, "#ffffff"),
        text(MARGIN, 32, r#" font-size="17" font-weight="bold""#, title),
        text(MARGIN, 54, "", subtitle),
    ];
    for (index, (name, colour)) in series.iter().zip(COLOURS).enumerate() {
        let x = MARGIN + 270 * index;
        parts.extend([rectangle(x, 72, 12.0, 12, colour), text(x + 18, 82, "", name)]);
    }

    let values = groups.iter().flat_map(|(_, values)| values.iter().flatten());
    let scale = LONGEST / values.fold(f64::MIN_POSITIVE, |most, &value| most.max(value));
    for (index, (label, values)) in groups.iter().enumerate() {
        let top = TOP + index * pitch;
        parts.push(text(LEFT - 10, top + 2 * BAR - 4, r#" text-anchor="end""#, label));
        for (row, (value, colour)) in values.iter().zip(COLOURS).enumerate() {
            let Some(value) = *value else { continue };
            let (y, length) = (top + row * BAR, (value * scale).max(1.0));
            parts.push(rectangle(LEFT, y, length, BAR - 2, colour));
            parts.push(text(LEFT + length as usize + 6, y + BAR - 4, "", &number(value)));
        }
    }
    parts.join("\n") + "\n</svg>\n"
}

fn rectangle(x: usize, y: usize, width: f64, height: usize, colour: &str) -> String {
    format!(r#"<rect x="{x}" y="{y}" width="{width:.1}" height="{height}" fill="{colour}"/>"#)
}

fn text(x: usize, y: usize, attributes: &str, words: &str) -> String {
    format!(r##"<text x="{x}" y="{y}" fill="#1f2328"{attributes}>{}</text>"##, escape(words))
}

fn escape(words: &str) -> String {
    words.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
