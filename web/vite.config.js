export default {
  root: "page",
  base: "./",
  logLevel: "info",
  build: {
    outDir: "../dist",
    emptyOutDir: true,
    assetsInlineLimit: 0,
    modulePreload: false,
    reportCompressedSize: false,
  },
  worker: {
    format: "es",
    // Binaryen imports this only when it runs in Node.
    rolldownOptions: { external: ["node:module"] },
  },
  preview: { host: "127.0.0.1" },
};
