//! This module stands in for PM sampling and the range profiler, with the counters of a decode
//! step.

use std::ffi::{CStr, c_char};
use std::fs::OpenOptions;
use std::io::Write;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use hopper_cupti::sys::*;

use crate::{FAULT_VARIABLE, has_fault};

const CYCLES: f64 = 1e6;
const SAMPLES: usize = 6;
static IN_RANGE: AtomicBool = AtomicBool::new(false);
static STEP_NS: AtomicU64 = AtomicU64::new(0);
/// The next decode fills the second image.
static SECOND_IMAGE: AtomicBool = AtomicBool::new(false);

fn names(list: *const *const c_char, count: usize) -> Vec<String> {
    (0..count)
        .map(|index| {
            // SAFETY: the caller passes this many C strings.
            unsafe { CStr::from_ptr(*list.add(index)) }
                .to_string_lossy()
                .into()
        })
        .collect()
}

fn value(name: &str) -> f64 {
    if has_fault("idle") && !name.contains("cycles_elapsed") {
        return 0.0;
    }
    let per_sm = CYCLES * 132.0;
    let known = [
        ("cycles_elapsed", CYCLES),
        ("cycles_active.sum", 0.65 * per_sm),
        ("warps_active", 6.0 * per_sm),
        ("long_scoreboard", 4.5 * per_sm),
        ("stalled", 1.5 / 18.0 * per_sm),
        ("sm__throughput", if has_fault("wild") { 1e30 } else { 8.0 }),
        ("hit_rate", if has_fault("wild") { f64::NAN } else { 2.0 }),
        ("pct", 50.0),
    ];
    known
        .into_iter()
        .find(|(part, _)| name.contains(part))
        .map_or(0.0, |(_, value)| value)
}

fn take_counters() -> u32 {
    let log = format!("{}.samplers", std::env::var(FAULT_VARIABLE).unwrap());
    let line = format!("{}\n", std::process::id());
    OpenOptions::new()
        .append(true)
        .create(true)
        .open(log)
        .unwrap()
        .write_all(line.as_bytes())
        .unwrap();
    while has_fault("hang") {
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    if has_fault("segfault") {
        // SAFETY: it ends the process, as a crash in CUPTI does.
        unsafe {
            libc::signal(libc::SIGSEGV, libc::SIG_DFL);
            libc::raise(libc::SIGSEGV);
        }
    }
    [("busy", 26), ("refused", 35)]
        .into_iter()
        .find(|(fault, _)| has_fault(fault))
        .map_or(0, |(_, code)| code)
}

macro_rules! succeed {
    ($($name:ident)*) => { crate::export! { $($name(_: usize) { 0 })* } };
}

succeed! {
    cuptiProfilerGetCounterAvailability cuptiProfilerHostDeinitialize
    cuptiProfilerHostGetConfigImageSize cuptiProfilerHostGetConfigImage
    cuptiPmSamplingDisable cuptiPmSamplingStart cuptiPmSamplingStop
    cuptiPmSamplingGetCounterDataSize cuptiPmSamplingCounterDataImageInitialize
    cuptiRangeProfilerStart cuptiRangeProfilerStop cuptiRangeProfilerPushRange
    cuptiRangeProfilerPopRange cuptiRangeProfilerSetConfig cuptiRangeProfilerGetCounterDataSize
    cuptiRangeProfilerCounterDataImageInitialize cuptiRangeProfilerDecodeData
}

crate::export! {
    cuptiProfilerInitialize(_: usize) { if has_fault("unprivileged") { 35 } else { 0 } }
    cuptiDeviceGetChipName(params: &mut CUpti_Device_GetChipName_Params) {
        params.pChipName = if has_fault("future-chip") { c"GZ900" } else { c"GH100" }.as_ptr();
        0
    }
    cuptiPmSamplingGetCounterAvailability(params: &mut CUpti_PmSampling_GetCounterAvailability_Params) {
        // On Hopper the call is a waste, and failing shows it.
        params.counterAvailabilityImageSize = 8;
        (!has_fault("future-chip")).into()
    }
    cuptiProfilerHostInitialize(params: &mut CUpti_Profiler_Host_Initialize_Params) {
        (has_fault("future-chip") && params.pCounterAvailabilityImage.is_null()).into()
    }
    cuptiPmSamplingEnable(_: usize) { take_counters() }
    cuptiRangeProfilerEnable(_: usize) {
        let result = take_counters();
        IN_RANGE.store(result == 0, Relaxed);
        result
    }
    cuptiRangeProfilerDisable(_: usize) { IN_RANGE.store(false, Relaxed); 0 }
    standin_is_in_range() { IN_RANGE.load(Relaxed).into() }
    cuptiProfilerHostConfigAddMetrics(params: &mut CUpti_Profiler_Host_ConfigAddMetrics_Params) {
        let stalls = names(params.ppMetricNames, params.numMetrics).iter().any(|name| name.contains("stalled"));
        (stalls && has_fault("no-stalls")).into()
    }
    cuptiProfilerHostGetNumOfPasses(params: &mut CUpti_Profiler_Host_GetNumOfPasses_Params) { params.numOfPasses = 1; 0 }
    cuptiPmSamplingSetConfig(params: &mut CUpti_PmSampling_SetConfig_Params) { STEP_NS.store(params.samplingInterval, Relaxed); 0 }
    // The samples fill two images, and their times start over in the second.
    cuptiPmSamplingDecodeData(params: &mut CUpti_PmSampling_DecodeData_Params) {
        let first = !SECOND_IMAGE.fetch_not(Relaxed);
        params.decodeStopReason = if first { CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL } else { 0 };
        if has_fault("overflow") { 8 } else { 0 }
    }
    cuptiPmSamplingGetCounterDataInfo(params: &mut CUpti_PmSampling_GetCounterDataInfo_Params) { params.numCompletedSamples = SAMPLES; 0 }
    cuptiPmSamplingCounterDataGetSampleInfo(params: &mut CUpti_PmSampling_CounterData_GetSampleInfo_Params) {
        params.startTimestamp = params.sampleIndex as u64 * STEP_NS.load(Relaxed);
        params.endTimestamp = params.startTimestamp + STEP_NS.load(Relaxed);
        0
    }
    cuptiProfilerHostEvaluateToGpuValues(params: &mut CUpti_Profiler_Host_EvaluateToGpuValues_Params) {
        // PM sampling's first sample is wrong, as it is on a GPU.
        let wrong = params.rangeIndex == 0 && SECOND_IMAGE.load(Relaxed);
        for (index, name) in names(params.ppMetricNames, params.numMetrics).iter().enumerate() {
            // SAFETY: the caller has room for a value per name.
            unsafe { params.pMetricValues.add(index).write(if wrong { 99.0 } else { value(name) }) };
        }
        0
    }
}
