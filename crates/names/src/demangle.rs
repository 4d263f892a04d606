//! Reads the function and its template arguments from a mangled name, in one pass.
//!
//! Tenants choose these names. A general demangler backtracks, which takes exponential time on some
//! names of 60 bytes, and it gives nothing for a long CUTLASS name that was cut. This one stops at
//! the parameters, or with `…` at the first construct that it does not know.

use std::ops::Range;

use hopper_protocol::MAX_NAME_BYTES;

const MAX_DEPTH: u32 = 100;
const CUT: char = '…';

/// The result has at most [`MAX_NAME_BYTES`]. A name that is not mangled, or not readable, stays as it is.
pub fn demangle(name: &str) -> String {
    if let Some(input) = name.strip_prefix("_Z") {
        let mut reader = Reader {
            input,
            text: String::new(),
            substitutions: Vec::new(),
            depth: 0,
        };
        if reader.name().is_some() {
            return reader.text;
        }
        if reader.text.contains('<') {
            return format!("{}{CUT}", reader.text);
        }
    }
    let end = (0..=name.len().min(MAX_NAME_BYTES)).rfind(|&end| name.is_char_boundary(end));
    name[..end.unwrap_or(0)].to_owned()
}

/// Its methods are named after the Itanium C++ ABI's productions. `None` ends the reading.
struct Reader<'a> {
    input: &'a str,
    text: String,
    /// The parts of `text` that `S_`, `S0_`, … refer to.
    substitutions: Vec<Range<usize>>,
    depth: u32,
}

impl<'a> Reader<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.input
            .strip_prefix(token)
            .map(|rest| self.input = rest)
            .is_some()
    }

    fn take_while(&mut self, wanted: fn(char) -> bool) -> &'a str {
        let (taken, rest) = self
            .input
            .split_at(self.input.find(|c| !wanted(c)).unwrap_or(self.input.len()));
        self.input = rest;
        taken
    }

    fn digits(&mut self) -> &'a str {
        self.take_while(|c| c.is_ascii_digit())
    }

    fn write(&mut self, text: &str) -> Option<()> {
        (self.text.len() + text.len() + CUT.len_utf8() <= MAX_NAME_BYTES)
            .then(|| self.text.push_str(text))
    }

    fn remember(&mut self, start: usize) {
        self.substitutions.push(start..self.text.len());
    }

    fn deeper(&mut self, read: fn(&mut Self) -> Option<()>) -> Option<()> {
        self.depth += 1;
        (self.depth <= MAX_DEPTH).then(|| read(self))??;
        self.depth -= 1;
        Some(())
    }

    /// Reads items up to the next `E`, with commas between them.
    fn list(&mut self, open: &str, item: fn(&mut Self) -> Option<()>, close: &str) -> Option<()> {
        self.write(open)?;
        let start = self.text.len();
        while !self.eat("E") {
            // An empty pack.
            if !self.eat("JE") {
                self.write(if self.text.len() > start { ", " } else { "" })?;
                self.deeper(item)?;
            }
        }
        self.write(close)
    }

    fn name(&mut self) -> Option<()> {
        if self.eat("N") {
            return self.nested_name();
        }
        if self.eat("Z") {
            return self.deeper(Self::local_name);
        }
        let start = self.text.len();
        let is_new = self.first_component()?;
        if self.eat("I") {
            if is_new {
                self.remember(start);
            }
            self.list("<", Self::template_argument, ">")?;
        }
        Some(())
    }

    fn nested_name(&mut self) -> Option<()> {
        let start = self.text.len();
        self.eat("K");
        let mut is_new = self.first_component()?;
        while !self.eat("E") {
            if is_new {
                self.remember(start);
            }
            is_new = true;
            if self.eat("I") {
                self.list("<", Self::template_argument, ">")?;
            } else {
                self.write("::")?;
                self.unqualified_name()?;
            }
        }
        Some(())
    }

    /// Reads a lambda or type inside a function.
    fn local_name(&mut self) -> Option<()> {
        self.name()?;
        // A template's return type would come next, and be mistaken for a parameter.
        (!self.text.ends_with('>')).then_some(())?;
        self.parameters()?;
        self.write("::")?;
        self.name()?;
        if self.eat("_") {
            self.input = self.input.get(1..)?;
        }
        Some(())
    }

    fn parameters(&mut self) -> Option<()> {
        if self.eat("vE") {
            self.write("()")
        } else {
            self.list("(", Self::kind, ")")
        }
    }

    /// Says whether it is new, and not a substitution.
    fn first_component(&mut self) -> Option<bool> {
        if self.eat("St") {
            self.write("std::")?;
        } else if self.eat("S") {
            let id = self.take_while(|c| c.is_ascii_digit() || c.is_ascii_uppercase());
            let index = if id.is_empty() {
                0
            } else {
                usize::from(u16::from_str_radix(id, 36).ok()?) + 1
            };
            let earlier = self.text[self.substitutions.get(index)?.clone()].to_owned();
            return self.eat("_").then(|| self.write(&earlier))?.map(|()| false);
        }
        self.unqualified_name().map(|()| true)
    }

    fn unqualified_name(&mut self) -> Option<()> {
        if self.eat("cl") {
            return self.write("operator()");
        }
        if self.eat("Ul") {
            self.write("{lambda")?;
            self.parameters()?;
            let number = self
                .digits()
                .parse::<u16>()
                .map_or(1, |number| u32::from(number) + 2);
            return self.eat("_").then(|| self.write(&format!("#{number}}}")))?;
        }
        // Internal linkage.
        self.eat("L");
        let length = self.digits().parse().ok().filter(|&length| length > 0)?;
        let (identifier, rest) = self.input.split_at_checked(length)?;
        self.input = rest;
        self.write(if identifier.starts_with("_GLOBAL__N") {
            "(anonymous namespace)"
        } else {
            identifier
        })
    }

    fn template_argument(&mut self) -> Option<()> {
        if self.eat("J") {
            self.list("", Self::template_argument, "")
        } else if self.eat("XadL_Z") {
            // The function's name says enough, and its signature would follow.
            self.write("&").and_then(|()| self.name()).and(None)
        } else if self.eat("L") {
            self.literal()
        } else {
            self.kind()
        }
    }

    fn literal(&mut self) -> Option<()> {
        if let Some(word) = [("b0E", "false"), ("b1E", "true")]
            .iter()
            .find(|(token, _)| self.eat(token))
        {
            return self.write(word.1);
        }
        if !self.eat("i") {
            self.write("(")?;
            self.kind()?;
            self.write(")")?;
        }
        let sign = if self.eat("n") { "-" } else { "" };
        let number = self.digits();
        self.eat("E")
            .then(|| self.write(&format!("{sign}{number}")))?
    }

    /// Reads a type.
    fn kind(&mut self) -> Option<()> {
        if let Some((_, builtin)) = BUILTINS.iter().find(|(token, _)| self.eat(token)) {
            return self.write(builtin);
        }
        let start = self.text.len();
        if let Some((_, suffix)) = [("P", "*"), ("R", "&"), ("K", " const")]
            .iter()
            .find(|(token, _)| self.eat(token))
        {
            self.deeper(Self::kind)?;
            self.write(suffix)?;
        } else {
            let mangled = self.input;
            self.name()?;
            let read = &mangled[..mangled.len() - self.input.len()];
            if read.starts_with('S') && !read.starts_with("St") && read.ends_with('_') {
                return Some(());
            }
        }
        self.remember(start);
        Some(())
    }
}

#[rustfmt::skip]
const BUILTINS: [(&str, &str); 15] = [
    ("v", "void"), ("b", "bool"), ("c", "char"), ("a", "signed char"), ("h", "unsigned char"), ("s", "short"),
    ("t", "unsigned short"), ("i", "int"), ("j", "unsigned int"), ("l", "long"), ("m", "unsigned long"),
    ("x", "long long"), ("y", "unsigned long long"), ("f", "float"), ("d", "double"),
];
