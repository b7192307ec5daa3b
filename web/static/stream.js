// A worker that holds the one event stream, and tells every tab when the log grows or it is cut.
const RETRY_MS = 1500;
// The server speaks at least every few seconds, so silence means a connection that died unseen.
const SILENCE_MS = 15000;

const tabs = new Set();
let source, timer, last;

function tell(news) {
  last = news;
  for (const tab of tabs) tab.postMessage(news);
}

function cut(refused) {
  source.close();
  clearTimeout(timer);
  timer = setTimeout(connect, RETRY_MS);
  tell({ connected: false, refused });
}

function expectNews() {
  clearTimeout(timer);
  timer = setTimeout(() => cut(false), SILENCE_MS);
}

function connect() {
  source = new EventSource(new URL("../live", location));
  source.onmessage = () => {
    expectNews();
    tell({ connected: true });
  };
  source.onerror = () => cut(source.readyState === EventSource.CLOSED);
  expectNews();
}

function welcome(tab) {
  tabs.add(tab);
  tab.onmessage = () => tabs.delete(tab);
  // Events may have come between the drawing of its page and now.
  if (last?.connected) tab.postMessage(last);
}

if ("onconnect" in self) self.onconnect = ({ ports }) => welcome(ports[0]);
else welcome(self);
connect();
