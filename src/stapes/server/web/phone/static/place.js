// Where the phone is, for as long as the volunteer agrees. The answer is kept for each link.

const COARSEST_METRES = 100;
const rounded = (degrees) => Number(degrees.toFixed(4)); // About 10 m.

export class Place {
  #fix = null;
  #asking = false;
  withdrawnAt = -Infinity;

  /** `onNews` gets "found", "vague", "missing" or "denied". */
  constructor(link, onNews) {
    this.item = `stapes-place-${link}`;
    this.onNews = onNews;
  }

  get agreed() {
    return localStorage.getItem(this.item) !== null;
  }

  set agreed(yes) {
    this.#fix = null;
    if (!yes) this.withdrawnAt = performance.now();
    if (yes) localStorage.setItem(this.item, "yes");
    else localStorage.removeItem(this.item);
  }

  /** Ask for a fresh fix. A watch would not do: it tells nothing of a phone that lies still. */
  ask() {
    if (!this.agreed || this.#asking) return;
    this.#asking = true;
    const answered = (news, place) => {
      this.#asking = false;
      if (!this.agreed) return;
      this.#fix = place && { place, at: performance.now() };
      this.onNews(news);
    };
    navigator.geolocation.getCurrentPosition(
      ({ coords }) =>
        coords.accuracy > COARSEST_METRES
          ? answered("vague")
          : answered("found", [rounded(coords.latitude), rounded(coords.longitude)]),
      (error) => answered(error.code === error.PERMISSION_DENIED ? "denied" : "missing"),
      { enableHighAccuracy: true, maximumAge: 0, timeout: 30000 },
    );
  }

  /** The place, if it was found after this `performance.now()`. */
  since(began) {
    return this.agreed && this.#fix?.at >= began ? this.#fix.place : undefined;
  }
}
