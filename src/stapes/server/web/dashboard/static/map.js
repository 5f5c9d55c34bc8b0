// Lays out, pans and zooms the map. Places come as Web Mercator coordinates, from 0 to 1 across the world.
"use strict";

function showMap(map) {
  const TILE = 256, CLOSEST = 20, CLOSEST_TILES = 19, CLOSEST_FIT = 17, EQUATOR_METRES = 40_075_017;
  const svg = map.querySelector("svg");
  const [tiles, grid, scale, centre, chosen] = ["tiles", "grid", "scale", "centre", "chosen"].map((id) =>
    document.getElementById(id),
  );
  const placed = (selector) =>
    [...svg.querySelectorAll(selector)].map((shape) => [shape, shape.dataset.at.split(" ").map(Number)]);
  const cells = placed("#cells rect"), sites = placed("#sites a");
  const between = (low, value, high) => Math.max(low, Math.min(value, high));
  const set = (shape, values) => Object.entries(values).forEach((pair) => shape.setAttribute(...pair));
  const shownTiles = new Map(), pointers = new Map();
  let x, y, zoom, width, height, frame, dragged;
  const world = () => TILE * 2 ** zoom;
  const left = (across) => (across - x) * world() + width / 2;
  const top = (down) => (down - y) * world() + height / 2;

  function fit() {
    const corners = [...cells, ...sites].flatMap(([, at]) => [at.slice(0, 2), at.slice(-2)]);
    const [[west, east], [north, south]] = [0, 1].map((axis) => {
      const all = corners.map((corner) => corner[axis]);
      return [Math.min(...all), Math.max(...all)];
    });
    [x, y] = [(west + east) / 2, (north + south) / 2];
    const room = Math.min((width - 110) / (east - west), (height - 90) / (south - north));
    zoom = between(0, Math.log2(room / TILE), CLOSEST_FIT);
  }

  function drawTiles() {
    const level = Math.min(Math.round(zoom), CLOSEST_TILES), count = 2 ** level, side = world() / count;
    const wanted = new Set();
    for (let row = Math.max(0, Math.floor(-top(0) / side)); row < count && top(row / count) < height; row++) {
      for (let at = Math.max(0, Math.floor(-left(0) / side)); at < count && left(at / count) < width; at++) {
        const href = map.dataset.tiles.replace("{z}", level).replace("{x}", at).replace("{y}", row);
        if (!shownTiles.has(href)) {
          shownTiles.set(href, tiles.appendChild(document.createElementNS(svg.namespaceURI, "image")));
          shownTiles.get(href).setAttribute("href", href);
        }
        const size = side + 0.5; // Hides the seams.
        set(shownTiles.get(href), { x: left(at / count), y: top(row / count), width: size, height: size });
        wanted.add(href);
      }
    }
    for (const [href, tile] of shownTiles) if (!wanted.has(href)) shownTiles.delete(href), tile.remove();
  }

  // Gives the bar's length in pixels.
  function drawScale() {
    const latitude = Math.atan(Math.sinh(2 * Math.PI * (0.5 - y)));
    const perPixel = (EQUATOR_METRES * Math.cos(latitude)) / world();
    const power = 10 ** Math.floor(Math.log10(130 * perPixel));
    const metres = power * [5, 2, 1].find((each) => each * power <= 130 * perPixel);
    scale.textContent = metres < 1000 ? `${metres} m` : `${metres / 1000} km`;
    scale.style.width = `${metres / perPixel}px`;
    centre.textContent = `Centre ${((latitude * 180) / Math.PI).toFixed(4)}, ${(360 * (x - 0.5)).toFixed(4)}`;
    return metres / perPixel;
  }

  // Lines a scale bar apart. They run through the first place, so that they move with the map.
  function drawGrid(step) {
    const [across, down] = [...sites, ...cells][0][1], lines = [];
    for (let at = left(across) % step; at < width; at += step) lines.push(`M${at} 0V${height}`);
    for (let at = top(down) % step; at < height; at += step) lines.push(`M0 ${at}H${width}`);
    grid.setAttribute("d", lines.join(""));
  }

  function drawSites() {
    const taken = [];
    // The last lies on top, so where circles cover each other, the name is that of the one that shows.
    for (const [site, [across, down]] of [...sites].reverse()) {
      const [atX, atY, name] = [left(across), top(down), site.querySelector("text")];
      const length = 7.5 * name.textContent.length + 15, flipped = atX + length > width && atX > length;
      const from = flipped ? atX - length : atX;
      const hidden =
        !(atX > 0 && atX < width && atY > 0 && atY < height) ||
        taken.some(([start, end, at]) => start < from + length && from < end && Math.abs(at - atY) < 16);
      if (!hidden) taken.push([from, from + length, atY]);
      site.setAttribute("transform", `translate(${atX} ${atY})`);
      set(name, { x: flipped ? -15 : 15, "text-anchor": flipped ? "end" : "start" });
      name.classList.toggle("crowded", hidden);
    }
  }

  function draw() {
    [x, y] = [between(0, x, 1), between(0, y, 1)];
    const step = drawScale();
    if (map.dataset.tiles) drawTiles();
    else drawGrid(step);
    for (const [cell, [west, north, east, south]] of cells) {
      const side = (share) => Math.max(share * world(), 3);
      set(cell, { x: left(west), y: top(north), width: side(east - west), height: side(south - north) });
    }
    drawSites();
    sessionStorage.mapView = JSON.stringify([x, y, zoom]);
  }

  function redraw() {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(draw);
  }

  function pan(right, down) {
    [x, y] = [x - right / world(), y - down / world()];
    redraw();
  }

  // What lies under the pointer stays there.
  function zoomBy(steps, pointer) {
    const box = svg.getBoundingClientRect();
    const right = pointer ? pointer.clientX - box.left - width / 2 : 0;
    const down = pointer ? pointer.clientY - box.top - height / 2 : 0;
    pan(-right, -down);
    zoom = between(0, zoom + steps, CLOSEST);
    pan(right, down);
  }

  svg.addEventListener("pointerdown", (event) => {
    if (!pointers.size) dragged = 0;
    pointers.set(event.pointerId, event);
  });
  addEventListener("pointermove", (event) => {
    const before = pointers.get(event.pointerId);
    if (!before) return;
    const apart = (one, other) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY);
    const other = [...pointers.values()].find((each) => each !== before);
    dragged += apart(event, before);
    if (other) zoomBy(Math.log2((apart(event, other) + 1) / (apart(before, other) + 1)), other);
    else pan(event.clientX - before.clientX, event.clientY - before.clientY);
    pointers.set(event.pointerId, event);
  });
  for (const type of ["pointerup", "pointercancel"]) addEventListener(type, (event) => pointers.delete(event.pointerId));
  svg.addEventListener("dragstart", (event) => event.preventDefault());
  svg.addEventListener("wheel", (event) => {
    event.preventDefault();
    zoomBy(between(-1, -event.deltaY / (event.deltaMode ? 6 : 200), 1), event);
  });
  svg.addEventListener("click", (event) => {
    if (event.detail && dragged > 6) return event.preventDefault();
    if (!event.target.matches("#cells rect")) return;
    svg.querySelector(".chosen")?.classList.remove("chosen");
    event.target.classList.add("chosen");
    const href = `/sensors/${event.target.dataset.sensor}`;
    const link = Object.assign(document.createElement("a"), { href, textContent: "Open a phone's sensor" });
    chosen.replaceChildren(`${event.target.textContent}. `, link);
  });
  svg.addEventListener("keydown", (event) => {
    const move = { ArrowLeft: [80, 0], ArrowRight: [-80, 0], ArrowUp: [0, 80], ArrowDown: [0, -80] }[event.key];
    const steps = { "+": 1, "=": 1, "-": -1 }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || !(move || steps)) return;
    event.preventDefault();
    if (move) pan(...move);
    else zoomBy(steps);
  });
  for (const button of map.querySelectorAll("[data-zoom]")) {
    button.addEventListener("click", () => (+button.dataset.zoom ? zoomBy(+button.dataset.zoom) : (fit(), redraw())));
  }

  const measure = () => ({ width, height } = svg.getBoundingClientRect());
  map.hidden = false;
  measure();
  // Another colour or span keeps the view.
  if (sessionStorage.mapView && document.referrer.startsWith(`${location.origin}/map`)) {
    [x, y, zoom] = JSON.parse(sessionStorage.mapView);
  } else fit();
  draw();
  new ResizeObserver(() => (measure(), redraw())).observe(map);
}

document.querySelectorAll(".map").forEach(showMap);
