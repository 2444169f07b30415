// Links within the page. Each is a step that Back undoes, and takes the focus with it.

const sectionIds = [...document.querySelectorAll("section")].map((section) => section.id);
let currentSection = "";
keepInUrl("section", () => currentSection, (id) => (currentSection = sectionIds.includes(id) ? id : ""));

function jump(link) {
  const { showNode, showPhase } = link.dataset;
  visit(() => {
    currentSection = link.hash.slice(1);
    if (showNode) timeline.showOperator(Number(showNode));
    if (showPhase) timeline.showExchange(Number(showPhase));
  });
  const section = byId(currentSection);
  section.tabIndex = -1;
  section.scrollIntoView();
  (currentSection === "timeline" ? timeline.canvas : section).focus({ preventScroll: true });
}

for (const link of document.querySelectorAll('a[href^="#"]')) {
  link.onclick = (event) => {
    event.preventDefault();
    jump(link);
  };
}
