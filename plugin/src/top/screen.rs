//! A full-screen view that is drawn anew a second after each frame, until the user quits.

use std::io::{Write, stdout};
use std::time::Duration;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use crossterm::style::Print;
use crossterm::terminal::{Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute, queue, terminal};

const INTERVAL: Duration = Duration::from_secs(1);
/// For a terminal that does not know its size, as under `kubectl exec` at first.
const USUAL_SIZE: (u16, u16) = (120, 40);

/// Gives the terminal back as it was, also after an error.
struct Screen;

impl Screen {
    fn open() -> std::io::Result<Self> {
        terminal::enable_raw_mode()?;
        let screen = Self;
        execute!(stdout(), EnterAlternateScreen, cursor::Hide).map(|()| screen)
    }

    /// Cuts the text to the size of the screen.
    fn draw(&self, text: &str) -> std::io::Result<()> {
        let (columns, rows) = terminal::size().ok().filter(|size| size.0 > 0 && size.1 > 0).unwrap_or(USUAL_SIZE);
        let mut out = stdout().lock();
        for (row, line) in (0..rows).zip(["Press q to quit.", ""].into_iter().chain(text.lines())) {
            let line: String = line.chars().take(usize::from(columns) - 1).collect();
            queue!(out, cursor::MoveTo(0, row), Print(line), Clear(ClearType::UntilNewLine))?;
        }
        queue!(out, Clear(ClearType::FromCursorDown))?;
        out.flush()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = execute!(stdout(), cursor::Show, LeaveAlternateScreen);
        let _ = terminal::disable_raw_mode();
    }
}

/// Shows `frame` and then each that `next` returns, until the user presses q, Escape or Ctrl-C.
pub async fn show(mut frame: String, next: impl AsyncFn() -> String) -> anyhow::Result<()> {
    let screen = Screen::open()?;
    let (quit, has_quit) = tokio::sync::oneshot::channel();
    // The runtime would wait at its end for a blocking task of its own.
    std::thread::spawn(move || quit.send(wait_for_quit()));
    let refresh = async {
        while screen.draw(&frame).is_ok() {
            tokio::time::sleep(INTERVAL).await;
            frame = next().await;
        }
    };
    tokio::select! {
        () = refresh => Ok(()),
        outcome = has_quit => Ok(outcome??),
        outcome = tokio::signal::ctrl_c() => Ok(outcome?),
    }
}

fn wait_for_quit() -> std::io::Result<()> {
    loop {
        match crossterm::event::read()? {
            Event::Key(KeyEvent { code: KeyCode::Char('q') | KeyCode::Esc, .. })
            | Event::Key(KeyEvent { code: KeyCode::Char('c'), modifiers: KeyModifiers::CONTROL, .. }) => return Ok(()),
            _ => {}
        }
    }
}
