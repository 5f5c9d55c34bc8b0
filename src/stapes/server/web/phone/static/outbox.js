// Clips that the server has not yet confirmed, in IndexedDB. Each belongs to the link that it was made for.

export const CAPACITY = 5000;
const STORE = "clips";

const result = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

function open() {
  const opening = indexedDB.open("stapes-phone", 1);
  opening.onupgradeneeded = () =>
    opening.result.createObjectStore(STORE, { keyPath: "id", autoIncrement: true }).createIndex("link", "link");
  return result(opening);
}

// A connection for each transaction: a browser may close one that is held while the page is away.
async function transact(mode, work) {
  const database = await open();
  const transaction = database.transaction(STORE, mode);
  const committed = new Promise((resolve, reject) => {
    transaction.oncomplete = resolve;
    transaction.onabort = () => reject(transaction.error);
  });
  database.close(); // Takes effect when the transaction ends.
  const [value] = await Promise.all([work(transaction.objectStore(STORE)), committed]);
  return value;
}

export class Outbox {
  constructor(link) {
    this.link = link;
  }

  add(clip) {
    return transact("readwrite", (store) => result(store.add({ ...clip, link: this.link })));
  }

  /** The oldest first. */
  own(most) {
    return transact("readonly", (store) => result(store.index("link").getAll(this.link, most)));
  }

  counts() {
    return transact("readonly", async (store) => {
      const [all, own] = await Promise.all([store.count(), store.index("link").count(this.link)].map(result));
      return { own, others: all - own };
    });
  }

  remove(clips) {
    return transact("readwrite", (store) => clips.forEach((clip) => store.delete(clip.id)));
  }

  forgetPlaces() {
    return this.#change(true, (store, clip) => clip.place && store.put({ ...clip, place: undefined }));
  }

  /** Take over the clips of other links. The volunteer gave their places to someone else. */
  adopt() {
    return this.#change(false, (store, clip) => store.put({ ...clip, link: this.link, place: undefined }));
  }

  discard(own) {
    return this.#change(own, (store, clip) => store.delete(clip.id));
  }

  #change(own, change) {
    return transact("readwrite", async (store) => {
      for (const clip of await result(store.getAll())) {
        if ((clip.link === this.link) === own) change(store, clip);
      }
    });
  }
}
