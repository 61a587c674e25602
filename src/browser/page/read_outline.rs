//! Reads a page's outline, with each child frame's outline inserted at its owner element.

use serde::Deserialize;
use serde_json::json;

use super::handle::Page;
use super::outline::Outline;
use crate::browser::cdp::{Command, EmptyResponse, FrameId, FrameOwnerResponse, ResolveNodeResponse};
use crate::browser::error::{PageResult, log_page_error};
use crate::browser::state::{Frame, World};

/// Starts the placeholder line of a child frame, followed by the frame's id.
const FRAME_MARKER: char = '\u{1}';
const MAX_OUTLINE_BYTES: usize = 32 << 20;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct OutlineText {
    text: String,
    is_truncated: bool,
}

pub(crate) async fn read_outline(page: &Page) -> PageResult<Outline> {
    register_child_frames(page).await;
    let (main_frame, mut output) = (page.get_main_frame()?, OutlineText::default());
    append_frame(page, &main_frame, "", &mut output).await?;
    Ok(Outline::new(main_frame.isolated_world, &page.mask_secrets(&output.text), output.is_truncated))
}

async fn append_frame(page: &Page, frame: &Frame, indent: &str, output: &mut OutlineText) -> PageResult<()> {
    let OutlineText { text, is_truncated } = page.call_method(frame, "buildOutline", json!([])).await?;
    output.is_truncated |= is_truncated;
    for line in text.lines() {
        let Some((child_indent, id)) = line.split_once(FRAME_MARKER) else {
            output.text.extend([indent, line, "\n"]);
            continue;
        };
        let (indent, id) = ([indent, child_indent].concat(), FrameId::from(id));
        let child = page.read_tab(|tab| tab.get_frame(&id).cloned())?.filter(|_| output.text.len() < MAX_OUTLINE_BYTES);
        if let Some(child) = child
            && log_page_error(Box::pin(append_frame(page, &child, &indent, output)).await, "read a frame").is_some()
        {
            continue;
        }
        output.text.extend([&indent, "(its content could not be read)\n"]);
    }
    Ok(())
}

/// Gives each document the frame id of each of its frame elements, which no DOM API exposes.
pub(crate) async fn register_child_frames(page: &Page) {
    let frames = page.read_tab(|tab| tab.frames.clone()).unwrap_or_default();
    let registrations = frames.iter().filter_map(|frame| {
        let parent = frames.iter().find(|parent| frame.parent.as_ref() == Some(&parent.id))?;
        let world = parent.isolated_world.as_ref().filter(|world| frame.registered_in.as_ref() != Some(world))?;
        Some(async { log_page_error(register_frame(page, &frame.id, world).await, "register a child frame") })
    });
    futures_util::future::join_all(registrations).await;
}

async fn register_frame(page: &Page, frame_id: &FrameId, parent_world: &World) -> PageResult<()> {
    let session = &parent_world.session;
    let FrameOwnerResponse { backend_node_id } =
        page.request(session, Command::GetFrameOwner { frame_id }, false).await?;
    let resolve = Command::ResolveNode { backend_node_id, execution_context_id: parent_world.id };
    let ResolveNodeResponse { object } = page.request(session, resolve, false).await?;
    let object_id = &object.object_id.unwrap_or_default();
    let function_declaration = &format!("function () {{ dshWatch.registerFrame(this, {}) }}", json!(frame_id));
    page.request::<EmptyResponse>(session, Command::CallFunctionOn { function_declaration, object_id }, false).await?;
    page.connection.send(Some(session), Command::ReleaseObject { object_id });
    page.state.send_modify(|state| {
        if let Some(frame) = state.tabs.iter_mut().flat_map(|tab| &mut tab.frames).find(|frame| frame.id == *frame_id) {
            frame.registered_in = Some(parent_world.clone());
        }
    });
    Ok(())
}
