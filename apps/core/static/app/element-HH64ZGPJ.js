import{a}from"./chunk-Y6AS2I3U.js";import"./chunk-IGLV6QFX.js";import"./chunk-6LJ53U5U.js";import"./chunk-PLOVDWUY.js";export{a as MapElement};
