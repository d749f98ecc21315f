//! Which scenarios run at once. All wait here from the start, so that those which need the cluster alone can go last,
//! and never leave it half idle while they wait for the others.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// The instances of three scenarios are what two cores can bear.
const SEATS: usize = 3;

struct Room {
    free_seats: usize,
    waiting_to_share: usize,
}

static ROOM: Mutex<Room> = Mutex::new(Room { free_seats: SEATS, waiting_to_share: 0 });
static CHANGED: Condvar = Condvar::new();

fn room() -> MutexGuard<'static, Room> {
    ROOM.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Turn {
    seats: usize,
}

impl Turn {
    pub fn shared() -> Self {
        let mut room = room();
        room.waiting_to_share += 1;
        room = CHANGED.wait_while(room, |room| room.free_seats == 0).unwrap_or_else(PoisonError::into_inner);
        room.waiting_to_share -= 1;
        room.free_seats -= 1;
        Self { seats: 1 }
    }

    pub fn exclusive() -> Self {
        let must_wait = |room: &mut Room| room.free_seats < SEATS || room.waiting_to_share > 0;
        CHANGED.wait_while(room(), must_wait).unwrap_or_else(PoisonError::into_inner).free_seats = 0;
        Self { seats: SEATS }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        room().free_seats += self.seats;
        CHANGED.notify_all();
    }
}
