title: Kestrel
author: The Kestrel authors
logo: book/_static/logo.svg
only_build_toc_files: true
exclude_patterns: [_build, ".*", "**/.ipynb_checkpoints", "**/my_kestrel", web]

# Where readers can fetch this repository, and the commit that a chapter installs in Colab.
# `make address URL=...` sets both, and applies them to the chapters.
repository:
  url: ""
  branch: "main"

execute:
  execute_notebooks: "off" # tools/book/runs.py runs them
  stderr_output: remove

parse:
  myst_enable_extensions: [colon_fence, deflist, dollarmath]

sphinx:
  local_extensions: { tools.book: . }
  config:
    # Jupyter Book's own list adds scripts that the book does not use to every page.
    extensions:
      - myst_nb
      - jupyter_book
      - sphinx_book_theme
      - sphinx_comments # idle, but Jupyter Book always gives it a setting
      - sphinx_copybutton
      - sphinx_external_toc
      - tools.book
    templates_path: [book/_templates]
    html_additional_pages: { index: front.html }
    html_static_path: [book/_static]
    html_css_files: [book.css, alive.css, engine.css, measuring.css, print.css]
    # The address of a copy of _build/model/, to serve the model from. "" serves it with the site.
    kestrel_model_address: ""
    html_favicon: book/_static/logo.svg
    html_show_copyright: false
    myst_heading_anchors: 3
    html_math_renderer: kestrel # tools/book/maths.py
    nb_merge_streams: true
    nb_ipywidgets_js: {}
    html_theme_options:
      navbar_persistent: []
      article_header_end: [edition-switch.html, article-header-buttons.html]
      home_page_in_toc: true
      use_fullscreen_button: false
      logo: { text: Kestrel, alt_text: A falcon }
      extra_footer: Text, figures and code are under the Apache-2.0 licence.
