//! A host is a workload in C, which answers each command on its standard input with a number.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

/// Compiles a C or C++ file.
pub fn compile(source: &Path, output: &Path, options: &[&str]) {
    let compiler = if source
        .extension()
        .is_some_and(|extension| extension == "cpp")
    {
        "c++"
    } else {
        "cc"
    };
    let compiled = Command::new(compiler)
        .arg(source)
        .arg("-o")
        .arg(output)
        .args(options)
        .output()
        .unwrap();
    assert!(
        compiled.status.success(),
        "{}",
        String::from_utf8_lossy(&compiled.stderr)
    );
}

pub struct Host {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Host {
    pub fn start(mut command: Command) -> Self {
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        Self {
            answers: BufReader::new(child.stdout.take().unwrap()),
            child,
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    #[track_caller]
    pub fn send(&mut self, command: &str) -> i64 {
        writeln!(self.child.stdin.as_ref().unwrap(), "{command}").unwrap();
        let mut answer = String::new();
        self.answers.read_line(&mut answer).unwrap();
        answer
            .trim()
            .parse()
            .unwrap_or_else(|_| panic!("{command}: the host answered {answer:?}"))
    }

    /// Checks that it ends well, and that nothing was printed in it.
    #[track_caller]
    pub fn finish(mut self) {
        let output = self.child.wait_with_output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success() && errors.is_empty(),
            "{}: {errors}",
            output.status
        );
        assert!(self.answers.fill_buf().unwrap().is_empty());
    }
}
