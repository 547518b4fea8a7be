//! The text of an Einsum, as a label for each axis.

use despina_tensor::{Result, ensure};

/// The order of labels is that of an implicit output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Label {
    /// An axis of the ellipsis. The last is -1.
    Hidden(isize),
    Letter(u8),
}

/// For each input, its rank if its term has no ellipsis.
pub(super) fn stated_ranks(equation: &str) -> impl Iterator<Item = Option<usize>> {
    let inputs = equation.split_once('-').map_or(equation, |(inputs, _)| inputs);
    let letters = |term: &str| term.bytes().filter(u8::is_ascii_alphabetic).count();
    inputs.split(',').map(move |term| (!term.contains('.')).then(|| letters(term)))
}

/// The labels of each input, and of the output.
pub(super) fn parse(equation: &str, ranks: &[usize]) -> Result<(Vec<Vec<Label>>, Vec<Label>)> {
    let text = equation.replace(' ', "");
    let (inputs, output) =
        text.split_once("->").map_or((&*text, None), |(inputs, output)| (inputs, Some(output)));
    let (terms, count) = (Vec::from_iter(inputs.split(',')), ranks.len());
    ensure!(terms.len() == count, InvalidModel, "{equation:?} does not have {count} inputs");
    let (mut inputs, mut most_hidden) = (Vec::new(), 0);
    for (term, &rank) in terms.into_iter().zip(ranks) {
        let hidden = rank.saturating_sub(term.bytes().filter(u8::is_ascii_alphabetic).count());
        let labels = labels(term, hidden)?;
        ensure!(
            labels.len() == rank,
            InvalidModel,
            "{term:?} does not fit a tensor of rank {rank}"
        );
        most_hidden = most_hidden.max(hidden);
        inputs.push(labels);
    }
    let mut all = inputs.concat();
    all.sort_unstable();
    let Some(output) = output else {
        let kept = |same: &&[Label]| same.len() == 1 || matches!(same[0], Label::Hidden(_));
        let output = all.chunk_by(Label::eq).filter(kept).map(|same| same[0]).collect();
        return Ok((inputs, output));
    };
    let output = labels(output, most_hidden)?;
    let valid = |(at, label): (usize, &Label)| all.contains(label) && !output[..at].contains(label);
    ensure!(
        output.iter().enumerate().all(valid),
        InvalidModel,
        "the output of {equation:?} repeats a label, or has one that no input has"
    );
    Ok((inputs, output))
}

/// An ellipsis stands for `hidden` axes.
fn labels(term: &str, hidden: usize) -> Result<Vec<Label>> {
    let (before, hidden, after) =
        term.split_once("...").map_or((term, 0, ""), |(before, after)| (before, hidden, after));
    ensure!(
        before.bytes().chain(after.bytes()).all(|byte| byte.is_ascii_alphabetic()),
        InvalidModel,
        "{term:?} must be letters, with at most one ellipsis"
    );
    let [before, after] = [before, after].map(|letters| letters.bytes().map(Label::Letter));
    Ok(before.chain((-(hidden as isize)..0).map(Label::Hidden)).chain(after).collect())
}
