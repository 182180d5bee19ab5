//! Lets a long command end in good order on Ctrl-C.

use rowband_scheduler::report::{Code, Error};
use rowband_scheduler::runtime::Control;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;
use std::sync::Arc;

/// Gives a control that the first SIGINT or SIGTERM cancels. The second ends the process.
pub fn watch() -> Result<Arc<Control>, Error> {
    let mut signals =
        Signals::new([SIGINT, SIGTERM]).map_err(|it| Error::failed(Code::System, it))?;
    let control = Arc::<Control>::default();
    let watched = control.clone();
    std::thread::spawn(move || {
        for signal in &mut signals {
            if watched.is_cancelled() {
                _ = emulate_default_handler(signal);
            }
            watched.cancel();
        }
    });
    Ok(control)
}
