// ml-matrix's solve. Usage: node solve.js [svd]
const { join } = require("node:path");
const readline = require("node:readline");
const { Matrix, solve } = require("ml-matrix");

const method = process.argv.slice(2).join(" ");
if (method !== "" && method !== "svd") {
  console.error("usage: node solve.js [svd]");
  process.exit(2);
}

const bytes = Buffer.alloc(8);

function decodeNumber(token) {
  bytes.write(token, "hex");
  return bytes.readDoubleBE();
}

function encodeNumber(value) {
  bytes.writeDoubleBE(value);
  return bytes.toString("hex");
}

function buildReply(tokens) {
  const [m, n, k] = tokens.slice(4, 7).map(Number);
  if (tokens[2] !== "float64" || k !== 0) return "unsupported only float64 with a vector b";
  const values = tokens.slice(7).map(decodeNumber);
  const A = Matrix.from1DArray(m, n, values.slice(0, m * n));
  const b = Matrix.columnVector(values.slice(m * n));
  try {
    const x = solve(A, b, method === "svd").to1DArray();
    return `ok ${x.map(encodeNumber).join(" ")}`;
  } catch (error) {
    return `error ${error.message.replaceAll("\n", " ")}`;
  }
}

const { version } = require(join(require.resolve("ml-matrix"), "..", "package.json"));
console.log(`lsqcheck/1 0 library ml-matrix ${version}`);
console.log(`lsqcheck/1 0 function ml-matrix ${method ? "solve(useSVD)" : "solve"}`);
console.log("lsqcheck/1 0 language javascript");
readline.createInterface({ input: process.stdin }).on("line", (line) => {
  const tokens = line.split(" ");
  if (tokens[0] !== "lsqcheck/1") throw new Error("not a request of protocol version 1");
  console.log(`lsqcheck/1 ${tokens[1]} ${buildReply(tokens)}`);
});
