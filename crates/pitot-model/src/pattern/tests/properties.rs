//! Properties of key patterns, checked on random input.

use fastrand::Rng;

use super::*;

fn text(rng: &mut Rng, pieces: &[&str], most: usize) -> String {
    (0..rng.usize(..=most)).map(|_| *rng.choice(pieces).unwrap()).collect()
}

/// Every key of up to `most` of these letters.
fn keys(letters: &str, most: usize) -> Vec<String> {
    let longer = |keys: &Vec<String>| {
        Some(keys.iter().flat_map(|key| letters.chars().map(move |letter| format!("{key}{letter}"))).collect())
    };
    std::iter::successors(Some(vec![String::new()]), longer).take(most + 1).flatten().collect()
}

/// The meaning of a glob, by trying every way to split the key.
fn by_search(glob: &str, key: &str, starts_segment: bool) -> bool {
    let mut splits = (0..=key.len()).map(|at| key.split_at(at));
    if glob.starts_with("**") {
        let rest = glob.trim_start_matches('*');
        return match rest.strip_prefix('/').filter(|_| starts_segment) {
            Some(rest) => {
                splits.any(|(taken, left)| (taken.is_empty() || taken.ends_with('/')) && by_search(rest, left, true))
            }
            None => splits.any(|(_, left)| by_search(rest, left, false)),
        };
    }
    match (glob.split_at_checked(1), key.split_at_checked(1)) {
        (Some(("*", rest)), _) => splits.any(|(taken, left)| !taken.contains('/') && by_search(rest, left, false)),
        (Some((wanted, rest)), Some((found, left))) => {
            (wanted == found || (wanted == "?" && found != "/")) && by_search(rest, left, found == "/")
        }
        (glob, key) => glob.is_none() && key.is_none(),
    }
}

#[test]
fn glob_matching_agrees_with_exhaustive_search() {
    let mut rng = Rng::with_seed(1);
    let keys = keys("ab/", 6);
    for _ in 0..400 {
        let source = text(&mut rng, &["a", "b", "/", "/", "?", "*", "*", "**", "**/"], 7);
        let glob = pattern(&source, Match::Glob);
        for key in &keys {
            assert_eq!(glob.matches(key), by_search(&source, key, true), "{source} on {key}");
        }
    }
}

fn walk_reaches(segments: &[Segment], key: &str) -> bool {
    let mut names = key.split('/');
    let steps_fit = segments.iter().all(|segment| match (segment, names.next()) {
        (_, None) => false,
        (Segment::Literal(text), Some(name)) => text == name,
        (Segment::Pattern(pattern), Some(name)) => pattern.matches(name),
        (Segment::Rest, _) => true,
    });
    steps_fit && (segments.last() == Some(&Segment::Rest) || names.next().is_none())
}

#[test]
fn prefixes_literals_and_segments_lose_no_match() {
    let globs = ["a", "b", "/", "*", "?", "[a]", "[!a]", "[", "]", "{", ",", "}", "{a,b}", "{,*}", "{a,a}"];
    let regexes = ["a", "b", "/", "*", "?", "+", "|", "{0}", "(a|ab)", "(", ")", "^", "$", "(?i)", "(?!b)", "[ab]"];
    let mut rng = Rng::with_seed(2);
    let keys = keys("abA/", 4);
    for (mode, pieces) in [(Match::Glob, &globs[..]), (Match::Wildcard, &globs), (Match::Regex, &regexes)] {
        for pattern in (0..500).filter_map(|_| KeyPattern::new(&text(&mut rng, pieces, 5), mode).ok()) {
            let prefix = pattern.prefix();
            let literal = pattern.literal();
            let segments = pattern.segments();
            for key in &keys {
                let hit = pattern.matches(key);
                assert!(!hit || key.starts_with(&*prefix), "{pattern:?} on {key}");
                assert!(literal.as_ref().is_none_or(|only| hit == (only == key)), "{pattern:?} on {key}");
                let fits = |steps: &Vec<Segment>| match steps.last() {
                    Some(Segment::Rest) => !hit || walk_reaches(steps, key),
                    _ => hit == walk_reaches(steps, key),
                };
                assert!(segments.as_ref().is_none_or(fits), "{pattern:?} on {key}");
            }
        }
    }
}

#[test]
fn escaped_text_matches_only_itself() {
    let letters: Vec<&str> = "aZ0é/ \n*?[]!^-{,}\\.+()|$#&~<".split_inclusive(|_| true).collect();
    let mut rng = Rng::with_seed(3);
    for _ in 0..400 {
        let own = text(&mut rng, &letters, 6);
        for mode in [Match::Exact, Match::Glob, Match::Wildcard, Match::Regex] {
            let end = if mode == Match::Regex { r"\Z" } else { "" };
            let pattern = pattern(&(escape(&own, mode) + end), mode);
            assert!(pattern.matches(&own) && pattern.prefix() == own, "{pattern:?}");
            assert!(mode == Match::Regex || pattern.literal().as_deref() == Some(&own), "{pattern:?}");
            let others = letters.iter().map(|letter| own.replacen(letter, "a", 1)).chain([format!("{own}\n")]);
            assert!(others.into_iter().all(|other| other == own || !pattern.matches(&other)), "{pattern:?}");
        }
        let among_alternatives = pattern(&format!("{{{},x}}", escape(&own, Match::Glob)), Match::Glob);
        assert!(among_alternatives.matches(&own), "{among_alternatives:?}");
    }
}
