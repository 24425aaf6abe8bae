// Elements from plain calls. Strings only ever become text nodes, so no label can become markup.

export const $ = (selector) => document.querySelector(selector);

const SVG_TAGS = new Set(["svg", "path"]);
const KEPT_LETTERS = 6;

/** `h("p.soft", {title: "…"}, "text", child)`. Children that are null, false or empty are left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  const { key, onclick, style = {}, ...attributes } = rest[0]?.constructor === Object ? rest.shift() : {};
  node.classList.add(...classes.filter(Boolean));
  Object.assign(node, { key, onclick });
  for (const [name, value] of Object.entries(style)) node.style.setProperty(name, value);
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) node.setAttribute(name, value);
  }
  node.append(...nodes(rest));
  return node;
}

/** Make `parent` hold `children`, keeping the nodes that it has, and so their focus and scroll. */
export function show(parent, ...children) {
  const wanted = identified(nodes(children));
  const present = identified([...parent.childNodes]);
  for (const [identity, node] of present) if (!wanted.has(identity)) node.remove();
  let next = parent.firstChild;
  for (const [identity, fresh] of wanted) {
    const node = present.has(identity) ? updated(present.get(identity), fresh) : fresh;
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** A sentence from the gateway, in which commands stand between backticks. */
export const prose = (text) =>
  text.split(/`(cila [^`]*)`/).map((part, index) => (index % 2 ? h("code", part) : part));

/** A name for a place of one line. It gives way in the middle, since names often differ only at the end. */
export function elided(name) {
  const letters = [...new Intl.Segmenter().segment(name)].map(({ segment }) => segment);
  const parts =
    letters.length <= 2 * KEPT_LETTERS
      ? [letters]
      : [letters.slice(0, -KEPT_LETTERS), letters.slice(-KEPT_LETTERS)];
  return h(
    "span.elided",
    { title: name },
    parts.map((part) => h("span", part.join(""))),
  );
}

export const empty = (title, ...advice) => h("div.empty", h("strong", title), h("p", ...advice));

export const chip = (text, tone = "") => h(`span.chip.${tone}`, text);

export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.filter(Boolean).map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );

function nodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "")
    .map((child) => (child instanceof Node ? child : new Text(child)));
}

function identified(list) {
  return new Map(list.map((node, index) => [`${node.nodeName} ${node.key ?? `#${index}`}`, node]));
}

function updated(node, fresh) {
  if (node instanceof Text) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return node;
  }
  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) === value) continue;
    if (name === "style")
      node.style.cssText = value; // The security policy forbids the attribute.
    else node.setAttribute(name, value);
  }
  node.onclick = fresh.onclick;
  show(node, [...fresh.childNodes]);
  return node;
}
