// Clips that the server has not yet confirmed, in IndexedDB. Each belongs to the link that it was made for.

import { holdsSound } from "./coder/tags.js";

export const CAPACITY = 5000;
const STORE = "clips";
const WITHDRAWALS = "withdrawals"; // Clips whose place the server may hold, and must forget.
const UNCHECKED = "unchecked"; // Stands for the link of a clip that no tagger has checked for speech.

const result = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

function open() {
  const opening = indexedDB.open("stapes-phone", 2);
  opening.onupgradeneeded = async ({ oldVersion }) => {
    const numbered = { keyPath: "id", autoIncrement: true };
    if (oldVersion < 1) opening.result.createObjectStore(STORE, numbered).createIndex("link", "link");
    opening.result.createObjectStore(WITHDRAWALS, numbered);
    const store = opening.transaction.objectStore(STORE);
    store.createIndex("sound", "sound");
    // Version 1 held only sound. It goes nowhere until its volunteer sends it.
    for (const clip of await result(store.getAll())) store.put({ ...clip, link: UNCHECKED, sound: UNCHECKED });
  };
  return result(opening);
}

// A connection for each transaction: a browser may close one that is held while the page is away.
async function transact(mode, work) {
  const database = await open();
  const transaction = database.transaction([STORE, WITHDRAWALS], mode);
  const committed = new Promise((resolve, reject) => {
    transaction.oncomplete = resolve;
    transaction.onabort = () => reject(transaction.error);
  });
  database.close(); // Takes effect when the transaction ends.
  const stores = [STORE, WITHDRAWALS].map((name) => transaction.objectStore(name));
  const [value] = await Promise.all([work(...stores), committed]);
  return value;
}

function withoutPlace({ place, ...clip }, withdrawals) {
  if (place) withdrawals.add({ key: clip.key, sequence: clip.sequence });
  return clip;
}

export class Outbox {
  constructor(link) {
    this.link = link;
  }

  add(clip) {
    const sound = holdsSound(clip.packet) ? this.link : undefined; // An index counts these by link.
    return transact("readwrite", (store) => result(store.add({ ...clip, link: this.link, sound })));
  }

  /** The oldest first. */
  own(most) {
    return transact("readonly", (store) => result(store.index("link").getAll(this.link, most)));
  }

  /** `sounds` and `unchecked` are among the `others`. */
  counts() {
    return transact("readonly", async (store, withdrawals) => {
      const [links, sounds] = [store.index("link"), store.index("sound")];
      const asked = [store.count(), links.count(this.link), sounds.count(), sounds.count(this.link)];
      const [all, own, sound, ownSound, unchecked, withdrawing] = await Promise.all(
        [...asked, sounds.count(UNCHECKED), withdrawals.count()].map(result),
      );
      return { own, others: all - own, sounds: sound - ownSound, unchecked, withdrawing };
    });
  }

  /** Of all links, the oldest first. */
  withdrawals(most) {
    return transact("readonly", (_, withdrawals) => result(withdrawals.getAll(null, most)));
  }

  withdrawn(done) {
    return transact("readwrite", (_, withdrawals) => done.forEach(({ id }) => withdrawals.delete(id)));
  }

  remove(clips) {
    return transact("readwrite", (store) => clips.forEach((clip) => store.delete(clip.id)));
  }

  forgetPlaces() {
    return this.#change(true, (clip, store, withdrawals) => clip.place && store.put(withoutPlace(clip, withdrawals)));
  }

  /** Take over the clips of other links that this one takes. The volunteer gave their places to someone else. */
  adopt(takesSound) {
    return this.#change(false, (clip, store, withdrawals) => {
      if (clip.sound && !takesSound) return;
      store.put({ ...withoutPlace(clip, withdrawals), link: this.link, sound: clip.sound && this.link });
    });
  }

  discard(own) {
    return this.#change(own, (clip, store, withdrawals) => store.delete(withoutPlace(clip, withdrawals).id));
  }

  #change(own, change) {
    return transact("readwrite", async (store, withdrawals) => {
      for (const clip of await result(store.getAll())) {
        if ((clip.link === this.link) === own) change(clip, store, withdrawals);
      }
    });
  }
}
