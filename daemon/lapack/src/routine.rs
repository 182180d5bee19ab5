//! Decides who answers a call: Rowband, `xerbla_` or the system's LAPACK.

use crate::call::Call;
use crate::policy::{self, Demand};
use crate::system::{self, Caller};
use once_cell::race::OnceBox;
use rowband_scheduler::report::Error;

/// The `info` of a call that nobody could do. LAPACKE has it for a want of memory.
const NO_ANSWER: i32 = -1010;

/// Does a call that is not empty and has legal arguments. It gives `info`, or nothing if the system
/// should be faster.
type Driver = fn(&Call, Demand) -> Result<Option<i32>, Error>;

pub struct Routine {
    name: &'static str,
    arguments: &'static [&'static str],
    driver: Driver,
    /// The head of a list that only grows, and so needs no lock that a fork could leave held.
    sites: OnceBox<Site>,
}

/// A place in the program that calls a routine.
struct Site {
    caller: Caller,
    /// The routine that it would have reached without this library.
    function: Option<usize>,
    /// The least order that is not passed on at once.
    least: u32,
    is_logged: bool,
    next: OnceBox<Site>,
}

impl Routine {
    pub const fn new(
        name: &'static str,
        arguments: &'static [&'static str],
        driver: Driver,
    ) -> Self {
        Self { name, arguments, driver, sites: OnceBox::new() }
    }

    /// The system's routine, if the call is from a known place, and so small that it goes there at once.
    #[inline(always)]
    pub fn shortcut(&self, call: &Call, caller: Caller) -> Option<usize> {
        let mut sites = std::iter::successors(self.sites.get(), |site| site.next.get());
        let site = sites.find(|site| site.caller == caller)?;
        site.function.filter(|_| call.order() < site.least && !site.is_logged)
    }

    /// Answers the call, or else leaves its arrays untouched and gives the system's routine.
    #[cold]
    pub fn answer(&self, call: &Call, caller: Caller) -> Option<usize> {
        let site = self.site(caller);
        let log = |who: &str, note: &str| {
            if site.is_logged {
                system::complain(&format!("{} {who} n={}{note}", self.name, call.sides()[1]));
            }
        };
        if call.order() < site.least || site.least == u32::MAX {
            log("system", "");
            return site.function;
        }
        if let Some(place) =
            (1..).zip(self.arguments).find(|it| call.is_illegal(it.1)).map(|it| it.0)
        {
            log("rowband", "");
            call.set_iter(0);
            call.set_info(-place);
            caller.xerbla(self.name, place);
            return None;
        }
        let is_stated = site.function.is_none() || policy::stated_order().is_some();
        let demand = if is_stated { Demand::Always } else { Demand::IfFaster };
        let result = if call.order() == 0 {
            call.set_iter(0);
            Ok(Some(0))
        } else {
            (self.driver)(call, demand)
        };
        match result {
            Ok(Some(info)) => {
                log("rowband", "");
                call.set_info(info);
                return None;
            }
            Ok(None) => log("system", ""),
            Err(error) if site.function.is_some() => log("system", &format!(" ({})", error.code)),
            Err(error) => {
                system::complain(&format!("{} failed, and there is no LAPACK: {error}", self.name));
                call.set_info(NO_ANSWER);
            }
        }
        site.function
    }

    fn site(&self, caller: Caller) -> &Site {
        let mut link = &self.sites;
        loop {
            let site = link.get_or_init(|| self.new_site(caller));
            if site.caller == caller {
                return site;
            }
            link = &site.next;
        }
    }

    fn new_site(&self, caller: Caller) -> Box<Site> {
        let function = caller.find(self.name);
        let least = match function {
            None => 0,
            Some(_) if caller.has_wide_integers() => u32::MAX,
            Some(_) => policy::stated_order().unwrap_or(policy::LEAST_ORDER),
        };
        let is_logged = std::env::var_os("ROWBAND_LAPACK_LOG").is_some_and(|it| it == "1");
        Box::new(Site { caller, function, least, is_logged, next: OnceBox::new() })
    }
}
