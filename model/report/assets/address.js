// The list's controls are kept in the page's address, so that a reload or a bookmark shows the same clips.

const remembered = (name) => new URLSearchParams(location.search).get(name);

// The address may be older than the report, and name a choice that is gone.
function recall(select) {
  select.value = remembered(select.id);
  if (select.selectedIndex < 0) select.selectedIndex = 0;
}

// Takes values by name, and leaves out the empty ones. The fragment belongs to the links to the sections.
function remember(values) {
  const address = new URL(location);
  for (const [name, value] of Object.entries(values)) {
    if (value) address.searchParams.set(name, value);
    else address.searchParams.delete(name);
  }
  try {
    history.replaceState(null, "", address);
  } catch {
    // A preview in a sandboxed frame may not change its address, and works without.
  }
}
