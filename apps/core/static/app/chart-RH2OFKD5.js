import{a}from"./chunk-RZGBCBFP.js";import"./chunk-BHWLHFNK.js";import"./chunk-6LJ53U5U.js";import"./chunk-PLOVDWUY.js";export{a as Chart};
