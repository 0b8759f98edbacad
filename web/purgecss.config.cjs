// What may use a rule of a style sheet that is not ours. The paths are those of the built site.
module.exports = {
  content: [
    "*.html",
    "{book,docs,notebooks}/*.html",
    "_static/*.js",
    "_static/kestrel/*.js",
    "_static/scripts/{bootstrap,*-theme}.js",
  ],
  // Scripts set these, so the pages do not show every value that they can have.
  dynamicAttributes: ["data-theme", "data-mode", "open", "aria-expanded", "aria-selected"],
};
