//! Regular expressions in RE2's syntax, which ONNX prescribes.

use std::ops::Range;

use despina_tensor::{Result, error};
use regex_automata::meta::Regex;
use regex_automata::util::syntax;
use regex_automata::{Anchored, Input, MatchKind};

/// Of the matches that start at one place, the longest counts.
#[derive(Debug)]
pub struct Pattern {
    leftmost: Regex,
    longest: Regex,
}

impl Pattern {
    pub fn new(source: &str) -> Result<Self> {
        let translated = translate(source);
        let build = |kind| {
            let mut builder = Regex::builder();
            builder.configure(Regex::config().match_kind(kind));
            builder.syntax(syntax::Config::new().octal(true)).build(&translated).map_err(|error| {
                // A syntax error's last line is the reason. The others quote the translation.
                let text = error.syntax_error().map_or(error.to_string(), ToString::to_string);
                let reason = text.rsplit("error: ").next().unwrap_or_default();
                error!(Unsupported, "the pattern {source:?} cannot be used: {reason}")
            })
        };
        Ok(Self { leftmost: build(MatchKind::LeftmostFirst)?, longest: build(MatchKind::All)? })
    }

    pub fn matches_all_of(&self, text: &str) -> bool {
        self.end_of_match(text, 0) == Some(text.len())
    }

    /// The first match that starts at byte `from` or later.
    pub fn find(&self, text: &str, from: usize) -> Option<Range<usize>> {
        let start = self.leftmost.find(Input::new(text).range(from..))?.start();
        Some(start..self.end_of_match(text, start)?)
    }

    fn end_of_match(&self, text: &str, start: usize) -> Option<usize> {
        let input = Input::new(text).range(start..).anchored(Anchored::Yes);
        Some(self.longest.search_half(&input)?.offset())
    }
}

/// Rewrites what Rust's syntax would read differently: RE2's `\w`, `\d`, `\s` and `\b` know only
/// ASCII, its classes have no set operations, and more of its punctuation stands for itself.
fn translate(mut rest: &str) -> String {
    let mut output = String::new();
    while let Some(next) = rest.chars().next() {
        rest = if let Some(quoted) = rest.strip_prefix(r"\Q") {
            let (quoted, after) = quoted.split_once(r"\E").unwrap_or((quoted, ""));
            quoted.chars().for_each(|quoted| literal(quoted, &mut output));
            after
        } else if let Some(("\\b" | "\\B", after)) = rest.split_at_checked(2) {
            output.extend(["(?-u:", &rest[..2], ")"]);
            after
        } else if next == '\\' {
            escape(rest, &mut output).0
        } else if next == '[' {
            class(&rest[1..], &mut output)
        } else {
            if next == '{' && !is_repetition(&rest[1..]) {
                output.push('\\');
            }
            output.push(next);
            &rest[next.len_utf8()..]
        };
    }
    output
}

fn is_repetition(after_brace: &str) -> bool {
    let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    after_brace.split_once('}').is_some_and(|(counts, _)| {
        let (least, most) = counts.split_once(',').unwrap_or((counts, ""));
        !least.is_empty() && digits(least) && digits(most)
    })
}

fn literal(character: char, output: &mut String) {
    output.push_str(&format!(r"\x{{{:x}}}", u32::from(character)));
}

/// Takes the escape that `text` starts with. Gives the rest, and whether it was one character.
fn escape<'a>(text: &'a str, output: &mut String) -> (&'a str, bool) {
    let Some(letter) = text[1..].chars().next() else {
        output.push('\\');
        return ("", true);
    };
    let after = &text[1 + letter.len_utf8()..];
    let members = match letter.to_ascii_lowercase() {
        'd' => "0-9",
        's' => r"\t\n\f\r ",
        'w' => "0-9A-Za-z_",
        _ if letter.is_ascii_punctuation() => {
            literal(letter, output);
            return (after, true);
        }
        _ => {
            let argument = match letter {
                'p' | 'P' | 'x' if after.starts_with('{') => after.find('}').map_or(0, |at| at + 1),
                'p' | 'P' => after.chars().next().map_or(0, char::len_utf8),
                'x' => after.bytes().take(2).take_while(u8::is_ascii_hexdigit).count(),
                '0'..='7' => after.bytes().take(2).take_while(|x| matches!(x, b'0'..=b'7')).count(),
                _ => 0,
            };
            let (own, after) = text.split_at(text.len() - after.len() + argument);
            match letter {
                // A back reference, which must be refused and not taken for an octal code.
                '1'..='7' if argument == 0 => output.push_str(r"\9"),
                _ => output.push_str(&own.replace(r"\p{^", r"\P{")),
            }
            return (after, !matches!(letter, 'p' | 'P'));
        }
    };
    output.extend([if letter.is_uppercase() { "[^" } else { "[" }, members, "]"]);
    (after, false)
}

/// Takes a class from after its opening bracket, and gives the rest.
fn class<'a>(text: &'a str, output: &mut String) -> &'a str {
    let members = text.strip_prefix('^').unwrap_or(text);
    output.push_str(if members.len() < text.len() { "[^" } else { "[" });
    let (mut rest, mut may_start_range, mut ends_range) = (members, false, false);
    while let Some(next) = rest.chars().next() {
        let (after, named) = (&rest[next.len_utf8()..], rest.strip_prefix("[:"));
        let single;
        (rest, single) = match (next, named.and_then(|name| name.split_once(":]"))) {
            (']', _) if rest.len() < members.len() => {
                output.push(']');
                return after;
            }
            ('-', _) if may_start_range && !after.starts_with(']') => {
                output.push('-');
                (rest, may_start_range, ends_range) = (after, false, true);
                continue;
            }
            ('\\', _) => escape(rest, output),
            (_, Some((name, after))) => {
                output.extend(["[:", name, ":]"]);
                (after, false)
            }
            _ => {
                literal(next, output);
                (after, true)
            }
        };
        (may_start_range, ends_range) = (single && !ends_range, false);
    }
    rest
}
