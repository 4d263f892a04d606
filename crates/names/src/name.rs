//! The parts of a demangled kernel name, in our style or in Nsight Compute's.

/// Returns the function with its namespaces, and what follows it: template arguments and parameters.
pub fn split(name: &str) -> (&str, &str) {
    let mut name = name.strip_prefix("void ").unwrap_or(name);
    if name
        .split('<')
        .next()
        .is_some_and(|start| start.ends_with("enable_if"))
    {
        name = name
            .split_once(">::type ")
            .map_or(name, |(_, function)| function);
    }
    let opens = |&(at, _): &(usize, &str)| {
        !["<unnamed>", "(anonymous "]
            .iter()
            .any(|x| name[at..].starts_with(x))
    };
    name.split_at(
        name.match_indices(['<', '('])
            .find(opens)
            .map_or(name.len(), |(at, _)| at),
    )
}

/// Returns the arguments of the template list that `text` starts with. A cut-off list gives its whole ones.
pub fn arguments(text: &str) -> Vec<&str> {
    let Some(text) = text.strip_prefix('<') else {
        return Vec::new();
    };
    let mut arguments = Vec::new();
    let mut start = 0;
    let mut depth = 0_usize;
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'<' | b'(' => depth += 1,
            b'>' | b')' if depth > 0 => depth -= 1,
            b',' | b'>' if depth == 0 => {
                arguments.push(text[start..at].trim());
                start = at + 1;
                if byte == b'>' {
                    break;
                }
            }
            _ => {}
        }
    }
    arguments
}

/// Reads a constant, written as `64`, `64u`, `(int)64`, `true` or `cute::C<64>`.
pub fn constant(argument: &str) -> Option<u64> {
    let wrapped = ["cute::C<", "C<"]
        .iter()
        .find_map(|open| argument.strip_prefix(open)?.strip_suffix('>'));
    match wrapped.unwrap_or(argument).rsplit(')').next()?.trim() {
        "true" => Some(1),
        "false" => Some(0),
        number => number.trim_end_matches(['u', 'l', 'U', 'L']).parse().ok(),
    }
}

/// Reads `64x8` or `128x128x64`, with no zero in it.
pub fn dimensions<const N: usize>(text: &str) -> Option<[u32; N]> {
    let numbers = text
        .split('x')
        .map(|number| number.parse().ok().filter(|&number| number > 0));
    numbers.collect::<Option<Vec<u32>>>()?.try_into().ok()
}
