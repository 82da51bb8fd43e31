// SPDX-License-Identifier: BSD-3-Clause
// Gives chdb, ClickHouse's embedded engine, as much of the HTTP interface as the sink uses.
// Usage: node chdb_server.js PORT FOLDER
const fs = require("fs");
const http = require("http");
const { Session } = require("chdb");

const [port, folder] = process.argv.slice(2);
const session = new Session(`${folder}/data`);

function run(parameters, body) {
  const insert = parameters.get("query");
  if (!insert) return session.query(body.toString(), "TSV");
  parameters.delete("query");
  parameters.delete("wait_end_of_query");
  fs.writeFileSync(`${folder}/body`, body);
  const settings = [...parameters].map(([name, value]) => `${name} = '${value}'`).join(", ");
  return session.query(insert.replace(/ FORMAT \w+$/, (format) => ` FROM INFILE '${folder}/body' SETTINGS ${settings}${format}`));
}

http
  .createServer(async (request, response) => {
    const chunks = [];
    for await (const chunk of request) chunks.push(chunk);
    try {
      response.end(run(new URL(request.url, "http://localhost").searchParams, Buffer.concat(chunks)));
    } catch (error) {
      response.writeHead(500).end(error.message.replace("Query failed: ", ""));
    }
  })
  .listen(port, "127.0.0.1");
