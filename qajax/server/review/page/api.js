/** Calls the server, with the token that follows the # of the page's address. */

export class Failure extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export async function call(name, body, as = "json") {
  const headers = { Authorization: `Bearer ${encodeURIComponent(location.hash.slice(1))}` };
  let response, content;
  try {
    response = await fetch(`api/${name}`, { method: "POST", headers, body: JSON.stringify(body) });
    content = await response[response.ok ? as : "json"]();
  } catch {
    throw new Failure("qajax review is not running. Start it again, and open the address that it prints.");
  }
  if (response.ok) return content;
  const unknown = "This address does not open the table. Use the one that qajax review printed, with all after its #.";
  throw new Failure(response.status === 401 ? unknown : content.error, response.status);
}
