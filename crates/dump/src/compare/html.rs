//! A comparison as one page that needs nothing else, and runs no script.

use html_escape::encode_quoted_attribute as escaped;

use super::{Comparison, Report, Row, State, Verdict, scientific};

const STYLE: &str = include_str!("page.css");
/// The chart's size, and its margins for the labels.
const WIDTH: f64 = 1000.0;
const HEIGHT: f64 = 320.0;
const LEFT: f64 = 58.0;
const RIGHT: f64 = 16.0;
const TOP: f64 = 26.0;
const BOTTOM: f64 = 40.0;
/// The power of ten of the chart's foot, where an exact match lies too.
const FOOT: f64 = -9.0;

impl Report {
    pub fn as_html(&self) -> String {
        let comparison = &self.comparison;
        let title = match comparison.verdict {
            Verdict::Agree => "The two agree".into(),
            Verdict::Inputs(_) => "The inputs differ".into(),
            Verdict::Incomplete => "The results could not be compared".into(),
            Verdict::Drift(_) => "The error drifts".into(),
            Verdict::Jump(row) => {
                format!("The error jumps at {}", escaped(&comparison.rows[row].name))
            }
        };
        let limits = format!(
            "{} to agree; a jump starts at {}",
            scientific(comparison.tolerance),
            scientific(comparison.jump)
        );
        let facts = [("Subject", &self.subject), ("Reference", &self.reference)].into_iter();
        let facts = facts
            .chain(self.inputs.iter().map(|inputs| ("Inputs", inputs)))
            .chain([("Limits", &limits)]);
        let facts = String::from_iter(
            facts.map(|(label, text)| format!("<dt>{label}</dt><dd>{}</dd>", escaped(text))),
        );
        let findings = comparison.findings();
        let findings =
            String::from_iter(findings.iter().map(|line| format!("<p>{}</p>", escaped(line))));
        format!(
            r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{STYLE}</style>
<h1>{title}</h1>
<section id="findings" class="{verdict}">{findings}</section>
<dl>{facts}</dl>
<h2>The error along the graph</h2>
{chart}
<p class="legend"><i class="agrees"></i>agrees <i class="near-zero"></i>near zero, where rounding is a large share
<i class="differs"></i>differs <i class="jump"></i>jump. A point leads to its row.</p>
{unmatched}
<h2>Tensors</h2>
{table}
</html>
"#,
            verdict = comparison.verdict.name(),
            chart = chart(comparison),
            unmatched = unmatched(comparison),
            table = table(&comparison.rows),
        )
    }
}

fn class(state: State) -> String {
    state.name().replace(' ', "-")
}

fn chart(Comparison { rows, tolerance, verdict, .. }: &Comparison) -> String {
    let errors = rows.iter().map(|row| row.error).chain([*tolerance]);
    let head =
        errors.filter(|error| error.is_finite()).fold(1e-2, f64::max).log10().ceil().min(3.0);
    let x = |index: usize| LEFT + (WIDTH - LEFT - RIGHT) * (index as f64 + 0.5) / rows.len() as f64;
    let y = |error: f64| {
        TOP + (HEIGHT - TOP - BOTTOM) * (head - error.log10().clamp(FOOT, head)) / (head - FOOT)
    };
    let rule = |class: &str, y: f64| {
        format!(r#"<path class="{class}" d="M{LEFT} {y:.1}H{}"/>"#, WIDTH - RIGHT)
    };
    let label = |x: f64, y: f64, anchor: &str, text: &str| {
        format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{}</text>"#, escaped(text))
    };

    let mut svg = format!(
        r#"<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="The relative error of each tensor, in the graph's order">"#
    );
    for power in FOOT as i32..=head as i32 {
        let height = y(10f64.powi(power));
        let text = format!("{}1e{power}", if f64::from(power) == FOOT { "≤ " } else { "" });
        svg += &(rule("grid", height) + &label(LEFT - 8.0, height + 4.0, "end", &text));
    }
    let stride =
        [1, 2, 5].into_iter().cycle().zip(0..).map(|(digit, n)| digit * 10usize.pow(n / 3));
    let stride = stride.take(48).find(|stride| stride * 12 >= rows.len()).unwrap_or(rows.len());
    for index in (0..rows.len()).step_by(stride) {
        svg += &label(x(index), HEIGHT - BOTTOM + 18.0, "middle", &index.to_string());
    }
    svg += &label(WIDTH / 2.0, HEIGHT - 4.0, "middle", "tensor, in the order of the graph");
    svg += &rule("tolerance", y(*tolerance));
    svg += &label(WIDTH - RIGHT, y(*tolerance) - 5.0, "end", "tolerance");
    if let Some(index) = verdict.row() {
        let anchor = if index * 2 < rows.len() { "start" } else { "end" };
        svg += &format!(
            r#"<path class="first" d="M{:.1} {}V{}"/>"#,
            x(index),
            TOP - 6.0,
            HEIGHT - BOTTOM
        );
        svg += &label(x(index), TOP - 11.0, anchor, &rows[index].name);
    }
    let points =
        rows.iter().enumerate().map(|(index, row)| format!("{:.1},{:.1} ", x(index), y(row.error)));
    svg += &format!(r#"<polyline points="{}"/>"#, String::from_iter(points));
    for (index, row) in rows.iter().enumerate() {
        let radius = if row.state == State::Jumps { 6 } else { 3 };
        svg += &format!(
            r##"<a href="#row-{index}"><circle class="{}" cx="{:.1}" cy="{:.1}" r="{radius}"><title>{} {}: {}</title></circle></a>"##,
            class(row.state),
            x(index),
            y(row.error),
            escaped(&row.operator),
            escaped(&row.name),
            scientific(row.error),
        );
    }
    svg + "</svg>"
}

fn table(rows: &[Row]) -> String {
    let mut html = String::from(r#"<div class="wide"><table id="tensors"><thead><tr>"#);
    let words = [
        "#",
        "State",
        "Operator",
        "Node",
        "Tensor",
        "Error",
        "Inputs' error",
        "Cosine",
        "Distance",
    ];
    let more = [
        "Max abs",
        "Mean abs",
        "RMS",
        "Max rel",
        "Mean rel",
        "Sum rel",
        "KL",
        "Mean ± deviation",
        "The reference's",
    ];
    html.extend(words.iter().chain(&more).map(|word| format!("<th>{word}</th>")));
    html += "</tr></thead><tbody>\n";
    for (index, row) in rows.iter().enumerate() {
        html += &format!(
            r#"<tr id="row-{index}" class="{}"><td>{index}</td><td class="text state">{}</td><td class="text">{}</td><td class="text name" title="{}">{}</td><td class="text name">{}<br><small>{}{:?}</small></td><td title="{}">{}</td><td>{}</td>"#,
            class(row.state),
            row.state.name(),
            escaped(&row.operator),
            escaped(&row.nodes.join(", ")),
            escaped(&row.name),
            escaped(&row.tensor),
            row.dtype,
            row.shape,
            escaped(&row.mismatch().unwrap_or_default()),
            scientific(row.error),
            row.inherited.map(scientific).unwrap_or_default(),
        );
        match &row.metrics {
            Err(cause) => {
                html += &format!(r#"<td class="text" colspan="11">{}</td>"#, escaped(cause))
            }
            Ok(m) => {
                let errors = [
                    m.distance,
                    m.max_absolute,
                    m.mean_absolute,
                    m.root_mean_square,
                    m.max_relative,
                ];
                let errors = errors.into_iter().chain([
                    m.mean_relative,
                    m.accumulated_relative,
                    m.divergence,
                ]);
                let cells = [format!("{:.6}", m.cosine)].into_iter().chain(errors.map(scientific));
                html.extend(cells.chain(m.spreads()).map(|cell| format!("<td>{cell}</td>")));
            }
        }
        html += "</tr>\n";
    }
    html + "</tbody></table></div>"
}

fn unmatched(Comparison { unmatched, .. }: &Comparison) -> String {
    if unmatched.is_empty() {
        return String::new();
    }
    let items = unmatched.iter().map(|one| {
        format!("<li><code>{}</code>: {}</li>", escaped(&one.tensor), escaped(&one.cause))
    });
    let (count, items) = (unmatched.len(), String::from_iter(items));
    format!(
        r#"<details id="unmatched"><summary>Tensors that were not matched: {count}</summary><ul>{items}</ul></details>"#
    )
}
