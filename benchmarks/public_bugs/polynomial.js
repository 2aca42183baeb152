// ml-regression-polynomial, for requests of protocol 2 that hold t, b and the degree.
const { PolynomialRegression } = require("ml-regression-polynomial");

require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const words = line.split(" ");
  const numbers = (name) => {
    const at = words.indexOf(name) + 3;
    const hex = words.slice(at, at + Number(words[at - 1]));
    return hex.map((word) => Buffer.from(word, "hex").readDoubleBE());
  };
  let reply;
  try {
    const fit = new PolynomialRegression(numbers("t"), numbers("b"), Number(words[4]) - 1);
    const bytes = Buffer.from(Float64Array.from(fit.coefficients).buffer).swap64();
    reply = `ok ${bytes.toString("hex").match(/.{16}/g).join(" ")}`;
  } catch (error) {
    reply = `error ${error.message}`;
  }
  console.log(`${words[0]} ${words[1]} ${reply}`);
});
