//! The daemon cannot do without these threads and tasks. When one dies the process ends, so that
//! its supervisor restarts it, and nothing goes on serving what that part last saw.

use std::thread;

/// This is `EX_SOFTWARE` of sysexits.h.
const EXIT_STATUS: i32 = 70;

/// A guard ends the process if a panic unwinds past it.
struct Guard;

impl Drop for Guard {
    fn drop(&mut self) {
        if thread::panicking() {
            std::process::exit(EXIT_STATUS);
        }
    }
}

/// Runs `work` here, and ends the process if it panics.
pub fn run<T>(work: impl FnOnce() -> T) -> T {
    let _guard = Guard;
    work()
}

/// Ends the process if the thread cannot be started, or panics.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) {
    run(|| {
        thread::Builder::new()
            .name(name.into())
            .spawn(|| run(work))
            .expect("a thread that the daemon needs must start");
    });
}

/// Ends the process if `work` panics. The runtime would otherwise drop the task and go on.
pub async fn task<T>(work: impl Future<Output = T>) -> T {
    let _guard = Guard;
    work.await
}

#[cfg(test)]
mod tests {
    use std::process::Command;
    use std::time::Duration;

    use super::*;

    const DYING: &str = "DYING_PART";

    /// The test runs itself as the process that must end.
    #[test]
    fn a_dead_thread_or_task_ends_the_process() {
        match std::env::var(DYING).as_deref() {
            Ok("thread") => spawn("dying", || panic!()),
            Ok(_) => {
                let runtime = tokio::runtime::Builder::new_current_thread().build();
                let runtime = runtime.unwrap();
                let _ = runtime.block_on(runtime.spawn(task(async { panic!() })));
            }
            Err(_) => {
                for part in ["thread", "task"] {
                    let mut again = Command::new(std::env::current_exe().unwrap());
                    again.arg("a_dead_thread_or_task").env(DYING, part);
                    assert_eq!(again.output().unwrap().status.code(), Some(70), "{part}");
                }
                return;
            }
        }
        thread::sleep(Duration::from_secs(30));
    }
}
