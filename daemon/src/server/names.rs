//! Users' names. Each is looked up once, since that may ask a server.

use nix::unistd::User;
use parking_lot::Mutex;
use std::collections::BTreeMap;

static KNOWN: Mutex<BTreeMap<u32, String>> = Mutex::new(BTreeMap::new());

/// A user's name, or else the id.
pub fn of(user: u32) -> String {
    if let Some(name) = KNOWN.lock().get(&user) {
        return name.clone();
    }
    let name = User::from_uid(user.into()).ok().flatten().map_or(user.to_string(), |it| it.name);
    KNOWN.lock().entry(user).or_insert(name).clone()
}
