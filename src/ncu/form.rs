//! This module names the outputs of NVIDIA's profilers that are no export of kernels' metrics.

use super::Error;

/// Each form has a line that holds all of its marks.
const FORMS: [(&[&str], &str); 10] = [
    (
        &["No kernels were profiled"],
        "the log of a run that profiled no kernel",
    ),
    (
        &["ERR_NVGPUCTRPERM"],
        "the log of a run that had no permission to read the counters",
    ),
    (
        &["Metric Name", "Minimum", "Maximum"],
        "a summary over launches, from `--print-summary` or nvprof",
    ),
    (
        &["Section: "],
        "Nsight Compute's text output, made without `--csv`",
    ),
    (
        &[", Context ", ", Stream "],
        "Nsight Compute's text output, made without `--csv`",
    ),
    (&["Address", "Source"], "Nsight Compute's source page"),
    (&["Time", "(ns)", "Name"], "a table from Nsight Systems"),
    (&["Time(%)", "Calls"], "a table from nvprof"),
    (
        &["Function Name", "Demangled Name"],
        "the list of results from Nsight Compute's window",
    ),
    (&["\"traceEvents\""], "a Chrome or PyTorch trace"),
];

/// Returns an error that names the text's form, if it is a known one.
pub fn unreadable(text: &str) -> Option<Error> {
    (1..).zip(text.lines()).find_map(|(line, text)| {
        let &(_, form) = FORMS
            .iter()
            .find(|(marks, _)| marks.iter().all(|mark| text.contains(mark)))?;
        Some(Error::Form { line, form })
    })
}
