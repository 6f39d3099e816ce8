// On a phone the answer lies below the form, out of sight.
watch("value", () => element.scrollIntoView({ block: "nearest", behavior: "smooth" }));
